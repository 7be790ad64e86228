#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "compute/quantile.h"
#include "model/column_builder.h"
#include "promql/builtins.h"
#include "promql/number_format.h"
#include "promql/text.h"

// Classic histograms: series that differ only in `le`, the upper bound of their bucket.
namespace kiln::promql {
namespace {

using compute::HistogramFunction;

std::optional<double> ParseBound(std::string_view text) {
  if (absl::ConsumePrefix(&text, "+") && text.starts_with('-')) return std::nullopt;
  double bound = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bound);
  return error == std::errc() && end == text.end() ? std::optional(bound) : std::nullopt;
}

std::string OfMetric(std::string_view name) { return name.empty() ? "" : " for metric name " + Quoted(name); }

class Histograms {
 public:
  // `argument` is the vector's position in the call.
  Histograms(Invocation& call, size_t argument) : call_(call), place_(call.PlaceOf(argument)), input_(call.vectors[0]) {
    const std::string le = "le";
    const LabelColumn texts = input_.labels.Column(le);
    std::map<uint32_t, std::optional<double>> bound_of_code;
    std::vector<uint32_t> rows;
    std::vector<uint32_t> malformed_rows;
    std::vector<double> bounds;
    for (uint32_t row = 0; row < input_.rows(); ++row) {
      const auto [entry, is_new] = bound_of_code.try_emplace(texts.codes[row]);
      if (is_new) entry->second = ParseBound(texts[row]);
      (entry->second ? rows : malformed_rows).push_back(row);
      if (entry->second) bounds.push_back(*entry->second);
    }
    if (!malformed_rows.empty()) WarnOfMalformed(TakeRows(call.backend, input_, std::move(malformed_rows)));

    const LabelTable labels = input_.labels.Drop({&le, 1}).Take(rows);
    Grouping& histograms = buckets_.histograms = labels.GroupEqualRows();
    labels_ = labels.Take(histograms.FirstRows());
    for (size_t i = 0; i < histograms.groups(); ++i) {
      const auto buckets = std::span(histograms.rows).subspan(histograms.begins[i], histograms.RowsOf(i).size());
      std::ranges::sort(buckets, {}, [&](uint32_t at) {
        return std::pair(std::isnan(bounds[at]) ? 0 : compute::OrderKey(bounds[at]), at);
      });
    }
    for (uint32_t& at : histograms.rows) {
      buckets_.bounds.push_back(bounds[at]);
      at = rows[at];
    }
  }

  // The result still has its names.
  Vector Read(HistogramFunction function, const Scalar& first, const Scalar& second) const {
    std::vector<compute::Arguments> arguments(first.size());
    for (size_t step = 0; step < arguments.size(); ++step) arguments[step] = {first[step], second[step]};
    auto [values, mended] = call_.backend.ReadHistograms(function, input_.values, buckets_, arguments);
    const LabelColumn names = labels_.Take(std::move(mended)).Column(kMetricNameLabel);
    for (size_t i = 0; i < names.codes.size(); ++i) {
      call_.annotations.infos.Add(
          place_,
          "input to histogram_quantile needed to be fixed for monotonicity (see "
          "https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile)" +
              OfMetric(names[i]));
    }
    return {labels_, std::move(values)};
  }

  Vector Quantile(const Scalar& q, Place place) const {
    for (const double rank : q) call_.annotations.WarnUnlessQuantile(place, rank);
    return Read(HistogramFunction::kQuantile, q, q);
  }

 private:
  void WarnOfMalformed(const Vector& buckets) const {
    const LabelTable labels = WithoutAbsentRows(call_.backend, buckets).labels;
    const LabelColumn bounds = labels.Column("le");
    const LabelColumn names = labels.Column(kMetricNameLabel);
    for (size_t row = 0; row < labels.rows(); ++row) {
      call_.annotations.warnings.Add(
          place_, fmt::format(R"(bucket label "le" is missing or has a malformed value of {}{})", Quoted(bounds[row]),
                              OfMetric(names[row])));
    }
  }

  Invocation& call_;
  Place place_;
  const Vector& input_;
  compute::Buckets buckets_;
  LabelTable labels_;
};

// As OpenMetrics writes a quantile in a label.
std::string QuantileText(double q) {
  std::string text = ShortText(q + 0.0);
  return std::isfinite(q) && text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

Vector builtins::HistogramQuantile(Invocation& call) {
  return DropName(call.backend, Histograms(call, 1).Quantile(call.scalars[0], call.PlaceOf(0)));
}

Vector builtins::HistogramFraction(Invocation& call) {
  return DropName(call.backend,
                  Histograms(call, 2).Read(HistogramFunction::kFraction, call.scalars[0], call.scalars[1]));
}

Vector builtins::HistogramQuantiles(Invocation& call) {
  const std::string name(call.strings[0]);
  if (!IsLabelName(name)) FailExecution("invalid label name " + QuotedBytes(name));
  const Histograms histograms(call, 0);
  std::vector<Vector> parts;
  for (size_t i = 0; i < call.scalars.size(); ++i) {
    const Scalar& q = call.scalars[i];
    const Vector quantiles = histograms.Quantile(q, call.PlaceOf(2 + i));
    // A rank that changes with time gives a series for each of its values.
    std::map<std::string, std::vector<uint32_t>> steps_of_text;
    for (uint32_t step = 0; step < q.size(); ++step) steps_of_text[QuantileText(q[step])].push_back(step);
    for (const auto& [text, steps] : steps_of_text) {
      Scalar mask(q.size(), compute::Absent());
      for (const uint32_t step : steps) mask[step] = 1;
      Vector& part = parts.emplace_back(quantiles);
      part.labels.Set(name, ConstantColumn(part.rows(), text));
      part.values = call.backend.Combine(compute::Arithmetic::kIfPresent, {part.values},
                                         {UploadRow(call.backend, mask)}, part.rows());
    }
  }
  Vector all = Concatenate(call.backend, parts);
  all.labels = all.labels.Drop(MetadataLabels());
  return MergeEqualRows(call.backend, all);
}

// These pass over floats, and Kiln stores nothing else.
Vector builtins::OfNativeHistograms(Invocation& call) { return NoSeries(call.steps.count); }

}  // namespace kiln::promql

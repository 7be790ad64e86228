#include "promql/result_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "gpu/trace.h"
#include "model/batch.h"
#include "promql/number_format.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

constexpr size_t kEnvelopeBytesMax = 2048;  // All that is not a series, the stats included.

// `[<time>,"`: the part of a point that is the same for every series. It is copied whole, as a block of fixed size.
struct PointStart {
  std::array<char, 31> text;
  uint8_t size;

  explicit PointStart(int64_t time_ms) : text{'['} {
    char* const end = std::copy_n(",\"", 2, WriteTime(text.data() + 1, time_ms));
    size = static_cast<uint8_t>(end - text.data());
  }
};

constexpr std::string_view kPointEnd = "\"],";
constexpr size_t kPointBytesMax = sizeof(PointStart::text) + kNumberBytesMax + kPointEnd.size();

char* WritePoint(char* out, const PointStart& start, double value) {
  std::memcpy(out, start.text.data(), start.text.size());
  return std::ranges::copy(kPointEnd, WriteValue(out + start.size, value)).out;
}

// Writes the series of a vector or a matrix.
class SeriesWriter {
 public:
  SeriesWriter(const Result& result, std::span<const uint32_t> rows) : result_(result), rows_(rows) {
    if (rows.empty()) return;
    starts_.reserve(result.values.steps);
    for (uint32_t step = 0; step < result.values.steps; ++step) {
      starts_.emplace_back(result.start_ms + step * result.step_ms);
    }
    FormatLabels();
  }

  // Reserving this costs address space only: pages that are not written are never touched.
  size_t BytesMax() const {
    size_t bytes = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      bytes += series_starts_[i].size() + CountPoints(rows_[i]) * kPointBytesMax;
    }
    return bytes;
  }

  void AppendTo(std::string& out) {
    out.push_back('[');
    for (size_t i = 0; i < rows_.size(); ++i) {
      out.append(i == 0 ? "" : ",").append(series_starts_[i]).append(FormatPoints(rows_[i]));
      out.append(IsMatrix() ? "]}" : "}");
    }
    out.push_back(']');
  }

 private:
  bool IsMatrix() const { return result_.type == ResultType::kMatrix; }
  bool IsRaw() const { return !result_.raw_samples.empty(); }

  void FormatLabels() {
    const LabelRows table(result_.labels.Take({rows_.begin(), rows_.end()}));
    std::vector<Label> labels;
    std::string text;
    for (size_t i = 0; i < rows_.size(); ++i) {
      table.Get(i, labels);
      text = R"({"metric":)";
      AppendJsonLabels(text, labels);
      series_starts_.Add(text.append(IsMatrix() ? R"(,"values":[)" : R"(,"value":)"));
    }
  }

  size_t CountPoints(uint32_t row) const {
    if (IsRaw()) return result_.raw_samples[row].size();
    return std::ranges::count_if(result_.values.Row(row), [](double cell) { return !compute::IsAbsent(cell); });
  }

  // With commas between them. The row has at least one.
  std::string_view FormatPoints(uint32_t row) {
    points_.resize(std::max(points_.size(), (IsRaw() ? CountPoints(row) : starts_.size()) * kPointBytesMax));
    char* end = points_.data();
    if (IsRaw()) {
      result_.ForEachPoint(row,
                           [&](int64_t time_ms, double value) { end = WritePoint(end, PointStart(time_ms), value); });
    } else {
      const std::span<const double> cells = result_.values.Row(row);
      for (size_t step = 0; step < cells.size(); ++step) {
        if (!compute::IsAbsent(cells[step])) end = WritePoint(end, starts_[step], cells[step]);
      }
    }
    return {points_.data(), end - 1};
  }

  const Result& result_;
  std::span<const uint32_t> rows_;
  std::vector<PointStart> starts_;  // By step.
  StringList series_starts_;        // By position in `rows_`: all that comes before the first point.
  std::vector<char> points_;
};

struct Work {
  double samples = 0;
  double seconds = 0;
};

std::string WorkFields(const Work& work) {
  return fmt::format(R"("samples":{},"seconds":{})", ValueText(work.samples), ValueText(work.seconds));
}

std::string TiersField(const std::array<Work, compute::kTiers>& tiers) {
  std::string json = R"("tiers":{)";
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    json += fmt::format(R"({}"{}":{{{}}})", tier == 0 ? "" : ",", compute::kTierNames[tier], WorkFields(tiers[tier]));
  }
  return json + '}';
}

std::string StatsField(const QueryStats& stats) {
  std::array<Work, compute::kTiers> all_tiers;
  std::string backends;
  for (const compute::ScanStats& scan : stats.scans) {
    const Work work{std::accumulate(scan.samples.begin(), scan.samples.end(), 0.0), scan.seconds};
    std::array<Work, compute::kTiers> tiers;
    for (size_t tier = 0; tier < tiers.size(); ++tier) {
      // One pass covers every tier, so its time can only be shared out.
      const auto samples = static_cast<double>(scan.samples[tier]);
      tiers[tier] = {samples, samples == 0 ? 0 : work.seconds * (samples / work.samples)};
      all_tiers[tier].samples += samples;
      all_tiers[tier].seconds += tiers[tier].seconds;
    }
    backends += fmt::format(R"({}"{}":{{{},{}}})", backends.empty() ? "" : ",", scan.backend, WorkFields(work),
                            TiersField(tiers));
  }
  return fmt::format(R"("stats":{{"timings":{{"evalTotalTime":{0},"execTotalTime":{0}}},)"
                     R"("samples":{{"totalQueryableSamples":{1}}},{2},"backends":{{{3}}}}})",
                     ValueText(stats.seconds), stats.samples(), TiersField(all_tiers), backends);
}

void AppendAnnotations(std::string& out, std::string_view field, std::span<const std::string> texts) {
  if (texts.empty()) return;
  out += fmt::format(R"(,"{}":[)", field);
  for (const std::string& text : texts) {
    AppendQuoted(out, text);
    out.push_back(',');
  }
  out.back() = ']';
}

std::string_view TypeName(ResultType type) {
  switch (type) {
    case ResultType::kScalar:
      return "scalar";
    case ResultType::kString:
      return "string";
    case ResultType::kVector:
      return "vector";
    case ResultType::kMatrix:
      break;
  }
  return "matrix";
}

}  // namespace

std::string ResultJson(const Result& result, const JsonOptions& options) {
  const gpu::Trace trace("write JSON");
  std::string out = fmt::format(R"({{"status":"success","data":{{"resultType":"{}","result":)", TypeName(result.type));
  const bool truncated = options.limit != 0 && result.order.size() > options.limit;
  if (result.type == ResultType::kScalar || result.type == ResultType::kString) {
    const std::string text =
        result.type == ResultType::kString ? result.text : ScalarValueText(result.values.Row(0)[0]);
    out += fmt::format("[{},{}]", ScalarTimeText(result.start_ms), Quoted(text));
  } else {
    SeriesWriter writer(result, std::span(result.order).first(truncated ? options.limit : result.order.size()));
    out.reserve(kEnvelopeBytesMax + writer.BytesMax());
    writer.AppendTo(out);
  }
  if (options.stats) out.append(",").append(StatsField(result.stats));
  if (!result.explanation.empty()) out.append(R"(,"plan":)").append(ExplanationJson(result.explanation));
  out.push_back('}');
  std::vector<std::string> warnings = result.warnings;
  if (truncated) warnings.emplace_back("results truncated due to limit");
  AppendAnnotations(out, "warnings", warnings);
  AppendAnnotations(out, "infos", result.infos);
  out.push_back('}');
  return out;
}

std::string FormatValue(double value) { return ValueText(value); }

void AppendJsonString(std::string& out, std::string_view text) { AppendQuoted(out, text); }

void AppendJsonLabels(std::string& out, std::span<const Label> labels) {
  out.push_back('{');
  for (const Label& label : labels) {
    if (&label != labels.data()) out.push_back(',');
    AppendQuoted(out, label.name);
    out.push_back(':');
    AppendQuoted(out, label.value);
  }
  out.push_back('}');
}

}  // namespace kiln::promql

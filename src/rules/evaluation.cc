#include "rules/evaluation.h"

#include <fmt/format.h>

#include "base/error.h"
#include "promql/text.h"

namespace kiln::rules {
namespace {

// A template may cut a character in two, and a label must be UTF-8.
std::string Mended(std::string text) {
  if (promql::IsUtf8(text)) return text;
  std::string mended;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t bytes = promql::Utf8CharacterBytes(rest);
    mended += bytes == 0 ? "\xef\xbf\xbd" : rest.substr(0, bytes);
    rest.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return mended;
}

std::string Expand(const Template& source, const templates::Value& data, TemplateContext& context) {
  try {
    return Mended(source.Expand(data, context));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCanceled) throw;
    return Mended(fmt::format("<error expanding template: {}>", error.what()));
  }
}

[[noreturn]] void FailDuplicate(std::string_view whose_labels) {
  throw Error(ErrorKind::kExecution,
              fmt::format("vector contains metrics with the same labelset after applying {} labels", whose_labels));
}

}  // namespace

void Evaluation::Record(int64_t query_time_ms, Output& output) const {
  Query(rule_.expression, query_time_ms, [&](std::vector<Label>& labels, double value) {
    std::erase_if(labels, [&](const Label& label) {
      return label.name == kMetricNameLabel || rule_.labels.contains(label.name);
    });
    for (const auto& [name, text] : rule_.labels) labels.push_back({name, text});
    if (!output.Add(rule_.name, labels, value)) FailDuplicate("rule");
  });
}

Findings Evaluation::Find(int64_t query_time_ms, int64_t time_ms) const {
  TemplateContext context = {.time_ms = time_ms,
                             .external_labels = settings_.external_labels,
                             .external_url = options_.external_url,
                             .query = [&](const std::string& text) { return Samples(text, time_ms); }};
  Findings findings;
  for (Sample& sample : Samples(rule_.expression, query_time_ms)) {
    const templates::Value data = Template::DataOf(sample, context);
    LabelSet labels = std::move(sample.labels);
    for (const auto& [name, source] : rule_.label_templates) labels[name] = Expand(source, data, context);
    labels["alertname"] = rule_.name;
    std::erase_if(labels, [](const auto& label) { return label.first == kMetricNameLabel || label.second.empty(); });
    Finding finding = {.value = sample.value};
    for (const auto& [name, source] : rule_.annotations) finding.annotations[name] = Expand(source, data, context);
    CheckStillWanted();
    if (!findings.emplace(std::move(labels), std::move(finding)).second) FailDuplicate("alert");
  }
  return findings;
}

void Evaluation::CheckStillWanted() const {
  if (is_abandoned_()) throw Error(ErrorKind::kCanceled, "the evaluation was canceled");
  const int64_t timeout_ms = options_.query.timeout_ms;
  if (timeout_ms > 0 && stopwatch_.Seconds() * kSecondMs > static_cast<double>(timeout_ms)) {
    throw Error(ErrorKind::kTimeout,
                fmt::format("the rule took more than {}; see --query.timeout", FormatDuration(timeout_ms)));
  }
}

void Evaluation::Query(const std::string& text, int64_t time_ms,
                       const std::function<void(std::vector<Label>&, double)>& visit) const {
  CheckStillWanted();
  promql::Query query = options_.query;
  query.text = text;
  query.start_ms = query.end_ms = time_ms;
  query.subquery_step_ms = settings_.subquery_step_ms;
  query.is_abandoned = is_abandoned_;
  const promql::Result result = promql::Evaluate(*options_.source, query);
  if (result.type != promql::ResultType::kVector && result.type != promql::ResultType::kScalar) {
    throw Error(ErrorKind::kExecution, "rule result is not a vector or scalar");
  }
  const LabelRows rows(result.labels);
  std::vector<Label> labels;
  for (const uint32_t row : result.order) {
    rows.Get(row, labels);
    result.ForEachPoint(row, [&](int64_t /*time_ms*/, double value) { visit(labels, value); });
  }
}

std::vector<Sample> Evaluation::Samples(const std::string& text, int64_t time_ms) const {
  std::vector<Sample> samples;
  Query(text, time_ms, [&](const std::vector<Label>& labels, double value) {
    Sample& sample = samples.emplace_back(Sample{.value = value});
    for (const auto& [name, label_value] : labels) sample.labels.emplace(name, label_value);
  });
  return samples;
}

}  // namespace kiln::rules

#include "storage/refusals.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/escapes.h"
#include "base/time.h"
#include "model/labels.h"

namespace kiln::storage {
namespace {

constexpr size_t kShownNameBytesMax = 60;
constexpr size_t kBlamedLabelsMax = 3;
constexpr size_t kExaminedLabelsMax = 100'000;

// Cut between two characters.
std::string ShownName(std::string_view name) {
  if (name.size() <= kShownNameBytesMax) return EscapeControls(name);
  size_t end = kShownNameBytesMax;
  while (end > 0 && (name[end] & 0xc0) == 0x80) --end;
  return EscapeControls(name.substr(0, end)) + "...";
}

std::vector<Label> LabelsOfKey(std::string_view label_key) {
  std::vector<Label> labels;
  ForEachLabel(label_key, [&](Label label) { labels.push_back(label); });
  return labels;
}

}  // namespace

void Refusals::Add(Limit limit, uint32_t event, uint32_t field) {
  const auto cause = static_cast<uint32_t>(std::ranges::find(causes_, limit, &Cause::limit) - causes_.begin());
  if (cause == causes_.size()) causes_.push_back({limit, event, field});
  ++causes_[cause].samples;
  if (losses_.empty() || losses_.back().event != event) losses_.push_back({.event = event, .cause = cause});
  ++losses_.back().samples;
}

PartialWrite Refusals::Finish() {
  std::vector<std::string> texts;
  ErrorKind kind = ErrorKind::kLimitExceeded;
  for (uint32_t i = 0; i < causes_.size(); ++i) {
    texts.push_back(Explain(i) + NoteRefusal(causes_[i].limit, causes_[i].samples));
    if (causes_[i].limit == Limit::kNewSeriesPerMinute) kind = ErrorKind::kUnavailable;
  }
  const std::string message = fmt::to_string(fmt::join(texts, "; also, "));
  return {kind, message, std::move(texts), std::move(losses_)};
}

std::string Refusals::Explain(uint32_t cause) const {
  const auto [limit, event, field, samples] = causes_[cause];
  const std::string_view name = batch_.metrics[batch_.field_metrics[field]];
  const std::string metric = ShownName(name);
  const std::vector<Label> labels = LabelsOfKey(batch_.label_keys[batch_.event_labels[event]]);
  const uint64_t max = LimitOf(limit);
  switch (limit) {
    case Limit::kLabels:
      return fmt::format("a series of {} has {} labels, and the limit is {}; ", metric, labels.size(), max);
    case Limit::kNameBytes: {
      std::string_view longest = name;
      for (const Label& label : labels) longest = label.name.size() > longest.size() ? label.name : longest;
      return fmt::format("the name {} has {} bytes, and the limit is {}; ", ShownName(longest), longest.size(), max);
    }
    case Limit::kLabelValueBytes: {
      const Label longest = std::ranges::max(labels, {}, [](const Label& label) { return label.value.size(); });
      return fmt::format("the label {} of {} has a value of {} bytes, and the limit is {}; ", ShownName(longest.name),
                         metric, longest.value.size(), max);
    }
    case Limit::kFutureMs:
      return fmt::format("a sample of {} is dated {}, more than {} in the future; check its clock and its unit, or ",
                         metric, FormatRfc3339(batch_.event_times_ms[event]), FormatLimit(limit, max));
    default:
      return fmt::format("new series of {} are refused, since {}; {}; drop such a label, or ", metric,
                         limit == Limit::kActiveSeries ? fmt::format("the limit of {} active series is reached", max)
                         : limit == Limit::kIndexBytes ? fmt::format("the index has reached its {} bytes", max)
                                                       : fmt::format("more than {} come in a minute", max),
                         LabelsToBlame(cause));
  }
}

// It names only labels that the sender has itself used, so it tells one tenant nothing of another's.
std::string Refusals::LabelsToBlame(uint32_t cause) const {
  absl::flat_hash_map<std::string_view, absl::flat_hash_set<std::string_view>> refused_values;
  refused_values[kMetricNameLabel].insert(batch_.metrics[batch_.field_metrics[causes_[cause].first_field]]);
  size_t examined = 0;
  for (const PartialWrite::Loss& loss : losses_) {
    if (examined >= kExaminedLabelsMax) break;
    if (loss.cause != cause && loss.event != causes_[cause].first_event) continue;
    ForEachLabel(batch_.label_keys[batch_.event_labels[loss.event]], [&](Label label) {
      refused_values[label.name].insert(label.value);
      ++examined;
    });
  }
  std::vector<std::pair<int64_t, std::string_view>> ranked;  // Negated, so that the most come first.
  ranked.reserve(refused_values.size());
  for (const auto& [name, values] : refused_values) {
    ranked.emplace_back(-static_cast<int64_t>(std::max(index_.CountValues(name), values.size())), name);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kBlamedLabelsMax));
  std::vector<std::string> shown;
  shown.reserve(ranked.size());
  for (const auto& [count, name] : ranked) shown.push_back(fmt::format("{} ({})", ShownName(name), -count));
  return fmt::format("their labels with the most values are {}", fmt::join(shown, ", "));
}

}  // namespace kiln::storage

#include "storage/live/window.h"

#include <algorithm>
#include <bit>

#include "model/all_rows.h"
#include "storage/label_filter.h"

namespace kiln::storage {
namespace {

constexpr uint64_t kRingBytesMax = uint64_t{1} << 30;
constexpr uint32_t kNoGroup = UINT32_MAX;

// In the order of kLiveSuffixes.
std::array<double, kLiveSuffixes.size()> StatisticsOf(const compute::Bin& bin) {
  return {bin.count, bin.sum, bin.Min(), bin.Max()};
}

std::string SeriesName(const LiveRule& rule, std::string_view suffix) { return rule.name + std::string(suffix); }

}  // namespace

// The events of a write that will be binned.
struct LiveWindow::Accepted {
  void SortByTime() {
    std::vector<uint32_t> order = AllRows(values.size());
    std::ranges::stable_sort(order, {}, [&](uint32_t i) { return times_ms[i]; });
    const auto permute = [&]<typename T>(std::vector<T>& column) {
      const std::vector<T> unsorted = column;
      for (size_t i = 0; i < order.size(); ++i) column[i] = unsorted[order[i]];
    };
    permute(groups);
    permute(times_ms);
    permute(values);
  }

  std::vector<uint32_t> groups;
  std::vector<int64_t> times_ms;
  std::vector<double> values;
};

// The ring reaches a window back from the newest event, and a window ahead for senders whose clocks are fast.
LiveWindow::LiveWindow(const SavedWindow& saved, compute::Accelerator* accelerator)
    : rule_(saved.rule),
      slots_(std::bit_ceil(static_cast<uint32_t>(2 * CeilDiv(rule_.window_ms, rule_.bin_ms) + 1))),
      ring_(accelerator != nullptr ? accelerator->NewBinRing(slots_) : compute::NewSimdBinRing(slots_)),
      first_open_bin_(std::max(saved.first_open_bin, BinOf(-kTimeMsMax) + 1)),
      filled_end_(first_open_bin_),
      group_keys_(saved.open.group_keys) {
  for (uint32_t group = 0; group < groups(); ++group) groups_by_key_.emplace(group_keys_[group], group);
  for (const BinList::Entry& entry : saved.open.entries) filled_end_ = std::max(filled_end_, entry.number + 1);
  first_open_bin_ = std::max(first_open_bin_, filled_end_ - slots_);
  const compute::BinRange filled = FilledBins();
  std::vector<compute::Bin> contents(groups() * filled.count);
  for (const BinList::Entry& entry : saved.open.entries) {
    if (entry.number < filled.first) {
      closed_.push_back(entry);
    } else {
      contents[size_t{entry.group} * filled.count + (entry.number - filled.first)] = entry.bin;
    }
  }
  ring_->Reserve(groups());
  ring_->Write(filled, contents);
}

int64_t LiveWindow::BinOf(int64_t time_ms) const { return FloorDiv(time_ms, rule_.bin_ms); }

uint32_t LiveWindow::GroupOf(std::string_view key) {
  if (const auto found = groups_by_key_.find(key); found != groups_by_key_.end()) return found->second;
  if (groups() >= kRingBytesMax / sizeof(compute::Bin) / slots_) return kNoGroup;
  return groups_by_key_[key] = group_keys_.Add(key);
}

compute::BinRange LiveWindow::FilledBins() const {
  return {first_open_bin_, static_cast<uint32_t>(std::max<int64_t>(0, filled_end_ - first_open_bin_))};
}

void LiveWindow::Add(const RuleEvents& events, const std::vector<bool>& are_new, int64_t now_ms,
                     LiveRuleStatus& counts) {
  const TimeRange open = {first_open_bin_ * rule_.bin_ms, now_ms + rule_.window_ms};
  std::vector<std::optional<uint32_t>> group_numbers(events.group_keys.size());
  Accepted accepted;
  TimeRange times = TimeRange::Empty();
  const auto offer = [&](size_t i) -> uint64_t& {
    if (events.times_ms[i] < open.min_ms) return counts.late_total;
    if (events.times_ms[i] > open.max_ms) return counts.early_total;
    std::optional<uint32_t>& group = group_numbers[events.groups[i]];
    if (!group) group = GroupOf(events.group_keys[events.groups[i]]);
    if (*group == kNoGroup) return counts.overflowed_total;
    accepted.groups.push_back(*group);
    accepted.times_ms.push_back(events.times_ms[i]);
    accepted.values.push_back(events.values[i]);
    times.Include({events.times_ms[i], events.times_ms[i]});
    return counts.binned_total;
  };
  for (size_t i = 0, message = 0; i < events.values.size(); ++i) {
    while (message < are_new.size() && events.message_ends[message] <= i) ++message;
    ++(message < are_new.size() && !are_new[message] ? counts.redelivered_total : offer(i));
  }
  if (times.empty()) return;

  ring_->Reserve(groups());
  const int64_t last_first_open = BinOf(std::min(times.max_ms, now_ms) - rule_.window_ms);
  // A write may span more than the ring, as a backlog does. None of its events makes another of them late.
  if (BinOf(times.max_ms) >= first_open_bin_ + slots_) accepted.SortByTime();
  for (size_t begin = 0, end = 0; begin < accepted.values.size(); begin = end) {
    const auto fits = [&](size_t i) { return accepted.times_ms[i] < (first_open_bin_ + slots_) * rule_.bin_ms; };
    if (!fits(begin)) CloseBefore(std::min(last_first_open, BinOf(accepted.times_ms[begin])));
    while (end < accepted.values.size() && fits(end)) ++end;
    KILN_CHECK(end > begin);
    AddToRing(accepted, begin, end);
  }
  CloseBefore(last_first_open);
}

void LiveWindow::AddToRing(const Accepted& events, size_t begin, size_t end) {
  const auto times_ms = std::span(events.times_ms).subspan(begin, end - begin);
  const auto [min_ms, max_ms] = std::ranges::minmax(times_ms);
  const compute::BinRange bins = {BinOf(min_ms), static_cast<uint32_t>(BinOf(max_ms) - BinOf(min_ms) + 1)};
  std::vector<uint32_t> offsets_ms(times_ms.size());
  for (size_t i = 0; i < offsets_ms.size(); ++i)
    offsets_ms[i] = static_cast<uint32_t>(times_ms[i] - bins.first * rule_.bin_ms);
  ring_->Add({bins, static_cast<uint32_t>(rule_.bin_ms), std::span(events.groups).subspan(begin, end - begin),
              offsets_ms, std::span(events.values).subspan(begin, end - begin)});
  filled_end_ = std::max(filled_end_, bins.first + bins.count);
}

std::vector<BinList::Entry> LiveWindow::ReadRing(std::span<const uint32_t> groups, compute::BinRange bins) {
  const std::vector<compute::Bin> contents = ring_->Read(groups, bins);
  std::vector<BinList::Entry> entries;
  for (size_t i = 0; i < contents.size(); ++i) {
    if (contents[i].count == 0) continue;
    entries.push_back({groups[i / bins.count], bins.first + static_cast<int64_t>(i % bins.count), contents[i]});
  }
  return entries;
}

void LiveWindow::CloseBefore(int64_t bin) {
  if (bin <= first_open_bin_) return;
  const compute::BinRange closing = {
      first_open_bin_, static_cast<uint32_t>(std::min<int64_t>(FilledBins().count, bin - first_open_bin_))};
  if (closing.count > 0) {
    std::ranges::copy(ReadRing(AllRows(groups()), closing), std::back_inserter(closed_));
    ring_->Clear(closing);
  }
  first_open_bin_ = bin;
}

void LiveWindow::CloseAll() { CloseBefore(filled_end_); }

void LiveWindow::AppendClosed(Batch& batch) const {
  if (closed_.empty()) return;
  std::array<uint32_t, kLiveSuffixes.size()> metrics;
  for (size_t i = 0; i < metrics.size(); ++i) metrics[i] = batch.metrics.Add(SeriesName(rule_, kLiveSuffixes[i]));
  std::vector<uint32_t> positions(groups(), kNoGroup);
  for (const auto& [group, number, bin] : closed_) {
    if (positions[group] == kNoGroup) positions[group] = batch.label_keys.Add(group_keys_[group]);
    for (size_t i = 0; i < metrics.size(); ++i) batch.AddField(metrics[i], StatisticsOf(bin)[i]);
    batch.EndEvent(positions[group], number * rule_.bin_ms);
  }
}

void LiveWindow::Read(const compute::Selection& selection, std::vector<OpenSeries>& found) {
  const std::vector<bool> accepted = AcceptedLabelKeys(selection.matchers, group_keys_);
  std::vector<uint32_t> wanted = AllRows(groups());
  std::erase_if(wanted, [&](uint32_t group) { return !accepted[group]; });
  const int64_t first = BinOf(selection.range.min_ms - 1) + 1;
  const int64_t end = BinOf(selection.range.max_ms) + 1;
  std::vector<BinList::Entry> entries;
  std::ranges::copy_if(closed_, std::back_inserter(entries), [&](const BinList::Entry& entry) {
    return accepted[entry.group] && entry.number >= first && entry.number < end;
  });
  const int64_t first_open = std::max(first, first_open_bin_);
  if (const int64_t count = std::min(end, filled_end_) - first_open; count > 0) {
    std::ranges::copy(ReadRing(wanted, {first_open, static_cast<uint32_t>(count)}), std::back_inserter(entries));
  }
  if (!closed_.empty()) std::ranges::stable_sort(entries, {}, &BinList::Entry::group);

  for (size_t statistic = 0; statistic < kLiveSuffixes.size(); ++statistic) {
    const std::string metric = SeriesName(rule_, kLiveSuffixes[statistic]);
    if (!AcceptsMetric(selection.matchers, metric)) continue;
    uint32_t last_group = kNoGroup;
    for (const auto& [group, number, bin] : entries) {
      if (std::exchange(last_group, group) != group) found.push_back({metric, std::string(group_keys_[group])});
      found.back().samples.Add(number * rule_.bin_ms, StatisticsOf(bin)[statistic]);
    }
  }
}

SavedWindow LiveWindow::Save() {
  SavedWindow saved{rule_, first_open_bin_, {.entries = ReadRing(AllRows(groups()), FilledBins())}};
  uint32_t last_group = kNoGroup;
  for (BinList::Entry& entry : saved.open.entries) {
    if (std::exchange(last_group, entry.group) != entry.group) saved.open.group_keys.Add(group_keys_[entry.group]);
    entry.group = static_cast<uint32_t>(saved.open.group_keys.size() - 1);
  }
  return saved;
}

bool MayPickSeriesOf(const LiveRule& rule, const compute::Selection& selection) {
  return !selection.range.empty() && std::ranges::any_of(kLiveSuffixes, [&](std::string_view suffix) {
    return AcceptsMetric(selection.matchers, SeriesName(rule, suffix));
  });
}

void SortGroups(BinList& bins) {
  const StringList keys = std::exchange(bins.group_keys, {});
  std::ranges::stable_sort(bins.entries, {}, [&](const BinList::Entry& entry) { return keys[entry.group]; });
  uint32_t last_group = kNoGroup;
  for (BinList::Entry& entry : bins.entries) {
    if (std::exchange(last_group, entry.group) != entry.group) bins.group_keys.Add(keys[entry.group]);
    entry.group = static_cast<uint32_t>(bins.group_keys.size() - 1);
  }
}

void DeleteBins(const compute::Selection& selection, SavedWindow& saved) {
  for (const std::string_view suffix : kLiveSuffixes) {
    if (!AcceptsMetric(selection.matchers, SeriesName(saved.rule, suffix))) return;
  }
  const std::vector<bool> accepted = AcceptedLabelKeys(selection.matchers, saved.open.group_keys);
  std::erase_if(saved.open.entries, [&](const BinList::Entry& entry) {
    const int64_t time_ms = entry.number * saved.rule.bin_ms;
    return accepted[entry.group] && selection.range.Overlaps({time_ms, time_ms});
  });
}

}  // namespace kiln::storage

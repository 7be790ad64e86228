#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compute/accelerator.h"
#include "compute/source.h"
#include "storage/live/record.h"
#include "storage/open_series.h"

namespace kiln::storage {

// The bins of some groups that have events, oldest first within each group.
struct BinList {
  struct Entry {
    uint32_t group;  // A position in `group_keys`.
    int64_t number;  // Counted from 1970.
    compute::Bin bin;
  };

  StringList group_keys;
  std::vector<Entry> entries;
};

// What a checkpoint holds of one rule.
struct SavedWindow {
  LiveRule rule;
  int64_t first_open_bin = INT64_MIN;
  BinList open;
};

// The bins of one rule: a ring of open ones, and those that have closed and are not stored yet. Time is the events':
// a bin closes when an event lies a window past it. Not thread-safe. After a gpu::DeviceError it is useless.
class LiveWindow {
 public:
  // Borrows `accelerator`, which may be null. Bins that do not fit in the rule's window close.
  LiveWindow(const SavedWindow& saved, compute::Accelerator* accelerator);

  const LiveRule& rule() const { return rule_; }
  size_t groups() const { return group_keys_.size(); }

  // `are_new` has a flag for each message. Adds what became of the events to `counts`.
  void Add(const RuleEvents& events, const std::vector<bool>& are_new, int64_t now_ms, LiveRuleStatus& counts);
  void CloseAll();

  size_t closed_bins() const { return closed_.size(); }
  // Adds an event for each closed bin.
  void AppendClosed(Batch& batch) const;
  void ForgetClosed() { closed_ = {}; }

  // Adds the series that `selection` picks, with their open and closed bins.
  void Read(const compute::Selection& selection, std::vector<OpenSeries>& found);
  // Without the closed bins, and without groups that have no open one.
  SavedWindow Save();

 private:
  struct Accepted;

  int64_t BinOf(int64_t time_ms) const;
  uint32_t GroupOf(std::string_view key);
  compute::BinRange FilledBins() const;
  std::vector<BinList::Entry> ReadRing(std::span<const uint32_t> groups, compute::BinRange bins);
  void AddToRing(const Accepted& events, size_t begin, size_t end);
  void CloseBefore(int64_t bin);

  LiveRule rule_;
  uint32_t slots_;
  std::unique_ptr<compute::BinRing> ring_;
  int64_t first_open_bin_;
  int64_t filled_end_;  // No bin from here on has events.
  StringList group_keys_;
  absl::flat_hash_map<std::string, uint32_t> groups_by_key_;
  std::vector<BinList::Entry> closed_;
};

// Whether the selection could pick one of the rule's series.
bool MayPickSeriesOf(const LiveRule& rule, const compute::Selection& selection);

// Orders the groups by their keys, and leaves out those without a bin.
void SortGroups(BinList& bins);
// Takes out the open bins of which `selection` picks all four series.
void DeleteBins(const compute::Selection& selection, SavedWindow& saved);

}  // namespace kiln::storage

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "agent/card_reader.h"
#include "agent/series.h"

namespace kiln::agent {

// Turns what is heard of one card into samples: its reports, its health and its XIDs. Logs faults. Not thread-safe.
class CardSeries {
 public:
  void SetLabels(LabelMap labels);
  // From now on, no XID means that there was none.
  void BeginXids() { xid_shown_ = xid_shown_.value_or(0); }
  void AddXid(uint64_t code);

  void Add(CardReport report, int64_t interval_ms, Batch& batch);
  void End(int64_t time_ms, Batch& batch) { ledger_.Advance({}, time_ms, batch); }

 private:
  struct XidCount {
    uint64_t events = 0;
    bool is_written = false;
  };

  void AddXidGroups(CardReport& report, int64_t interval_ms, Batch& batch);

  LabelMap labels_;
  std::string label_key_;
  std::string_view fault_;
  std::optional<uint64_t> xid_shown_;
  std::deque<uint64_t> xids_to_show_;  // Distinct.
  std::map<uint64_t, XidCount> xid_counts_;
  SeriesLedger ledger_;
};

}  // namespace kiln::agent

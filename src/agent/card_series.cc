#include "agent/card_series.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "catalogue/signals.h"

namespace kiln::agent {

void CardSeries::SetLabels(LabelMap labels) {
  labels_ = std::move(labels);
  label_key_ = LabelKeyOf(labels_);
}

void CardSeries::AddXid(uint64_t code) {
  ++xid_counts_[code].events;
  std::erase(xids_to_show_, code);
  xids_to_show_.push_back(code);
}

void CardSeries::AddXidGroups(CardReport& report, int64_t interval_ms, Batch& batch) {
  if (!xids_to_show_.empty()) {
    xid_shown_ = xids_to_show_.front();
    xids_to_show_.pop_front();
  }
  if (xid_shown_) report.groups.push_back({label_key_, {{catalogue::kXidSignal, static_cast<double>(*xid_shown_)}}});
  for (auto& [code, count] : xid_counts_) {
    Group group{LabelKeyOf(labels_, {{std::string(catalogue::kXidLabel), std::to_string(code)}}),
                {{catalogue::kXidCountMetric, 0}}};
    if (!std::exchange(count.is_written, true)) {
      LogWarning(fmt::format("GPU {} had XID {}", labels_.at(std::string(catalogue::kGpuLabel)), code));
      AddEvent(group, report.time_ms - interval_ms, batch);  // Or increase() would miss the first event.
    }
    group.values.front().value = static_cast<double>(count.events);
    report.groups.push_back(std::move(group));
  }
}

void CardSeries::Add(CardReport report, int64_t interval_ms, Batch& batch) {
  if (std::exchange(fault_, report.fault) != report.fault) {
    const std::string& gpu = labels_.at(std::string(catalogue::kGpuLabel));
    LogWarning(fault_.empty() ? fmt::format("GPU {} answers again", gpu)
                              : fmt::format("GPU {} gives no readings: {}", gpu, fault_));
  }
  report.groups.push_back({label_key_, {{catalogue::kUpMetric, fault_.empty() ? 1.0 : 0.0}}});
  if (!fault_.empty()) {
    report.groups.push_back({LabelKeyOf(labels_, {{std::string(catalogue::kReasonLabel), std::string(fault_)}}),
                             {{catalogue::kFaultMetric, 1}}});
  }
  AddXidGroups(report, interval_ms, batch);
  ledger_.Advance(report.groups, report.time_ms, batch);
}

}  // namespace kiln::agent

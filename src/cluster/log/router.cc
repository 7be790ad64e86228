#include "cluster/log/router.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cluster/log/cutting.h"
#include "cluster/log/record.h"
#include "cluster/log/screening.h"
#include "gpu/trace.h"

namespace kiln::cluster {

void Router::Deliver(const Batch& batch, const Deliveries& deliveries) {
  Route(batch, deliveries, {}, serves_clients_);
}

void Router::WriteOwn(const Batch& batch, const storage::OwnSeries& own, bool is_limited) {
  Route(batch, {}, own, is_limited && serves_clients_);
}

void Router::Route(const Batch& batch, const Deliveries& deliveries, const storage::OwnSeries& own, bool is_limited) {
  const gpu::Trace trace("route batch");
  const size_t bytes_max = std::min(log_.message_bytes_max(), kRecordBytesMax);
  const std::optional<ScreenedBatch> screened = ScreenBatch(
      batch, {SeriesBytesMax(deliveries, own, bytes_max), is_limited ? std::optional(env_.NowMs()) : std::nullopt});
  std::vector<std::vector<std::string>> records =
      CutIntoRecords(screened ? screened->kept : batch, deliveries, own, log_.partitions(), bytes_max);

  // A record waits for the one before it in its partition. If it got in and that one did not, live windows would take
  // the lost messages for old ones when they came again.
  for (size_t round = 0;; ++round) {
    std::vector<LogMessage> messages;
    for (uint32_t partition = 0; partition < records.size(); ++partition) {
      if (round < records[partition].size()) messages.push_back({partition, std::move(records[partition][round])});
    }
    if (messages.empty()) break;
    Append(messages);
  }
  if (screened) throw PartialWrite(screened->refusal);
}

void Router::Delete(std::span<const compute::Selection> selections) {
  const std::string record = EncodeRecord(DeletionRecord{{selections.begin(), selections.end()}});
  if (record.size() > log_.message_bytes_max()) {
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("the selectors take {} bytes, and a message of the cluster's log has {}; delete with fewer "
                            "at a time",
                            record.size(), log_.message_bytes_max()));
  }
  std::vector<LogMessage> messages(log_.partitions());
  for (uint32_t partition = 0; partition < messages.size(); ++partition) messages[partition] = {partition, record};
  Append(messages);
}

void Router::Append(std::span<const LogMessage> messages) {
  log_.AppendOnce(messages);
  for (const LogMessage& message : messages) appended_bytes_ += message.bytes.size();
}

}  // namespace kiln::cluster

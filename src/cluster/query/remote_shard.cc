#include "cluster/query/remote_shard.h"

#include <fmt/format.h>

#include "gpu/device.h"

namespace kiln::cluster {

RemoteShard::RemoteShard(Peers& peers, Owner owner, int64_t patience_ms, Interrupt interrupt)
    : peers_(peers),
      owner_(std::move(owner)),
      patience_ms_(patience_ms),
      interrupt_(std::move(interrupt)),
      session_(peers.Lease(owner_.url)) {}

RemoteShard::~RemoteShard() { peers_.Release(owner_.url, session_); }

template <typename Answer, typename... Arguments>
Answer RemoteShard::Ask(wire::Verb verb, const Arguments&... arguments) {
  wire::Writer request = wire::Request(verb, session_);
  request.Put(arguments...);
  try {
    const std::string bytes = peers_.Call(owner_.url, request.Take(), patience_ms_, interrupt_);
    wire::Reader reply(bytes);
    if (const auto outcome = reply.Get<wire::Outcome>(); outcome != wire::Outcome::kDone) {
      const auto kind = reply.Get<ErrorKind>();
      const auto message = reply.Get<std::string>();
      if (outcome == wire::Outcome::kGpuFailed)
        throw gpu::DeviceError(fmt::format("node {}: {}", owner_.node, message));
      // The owner has no deadline of its own, so it gives up only when the lease has run out.
      throw Error(kind == ErrorKind::kCanceled ? ErrorKind::kUnavailable : kind, message);
    }
    auto answer = reply.Get<Answer>();
    if (verb != wire::Verb::kOpen) stats_ = reply.Get<std::vector<compute::ScanStats>>();
    return answer;
  } catch (const gpu::DeviceError&) {
    throw;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable && error.kind() != ErrorKind::kCorrupt) throw;
    peers_.Suspect(owner_.url);
    throw compute::SnapshotLost(error.kind(), fmt::format("node {}: {}", owner_.node, error.what()));
  }
}

std::vector<wire::Decline> RemoteShard::Open(const wire::Opening& opening) {
  return Ask<std::vector<wire::Decline>>(wire::Verb::kOpen, opening);
}

Shard::Listing RemoteShard::List(size_t selection) { return Ask<Listing>(wire::Verb::kList, selection); }

promql::Partial RemoteShard::Scan(const compute::ScanRequest& request, const Rows& rows) {
  return Ask<promql::Partial>(wire::Verb::kScan, request, rows);
}

promql::Partial RemoteShard::Evaluate(const promql::Query& query, const promql::Plan& plan,
                                      const promql::Fragment& fragment) {
  const auto unsent = std::exchange(has_sent_query_, true) ? std::nullopt : std::optional(query);
  return Ask<promql::Partial>(wire::Verb::kEvaluate, unsent, promql::ShapeOf(plan), fragment);
}

std::vector<Samples> RemoteShard::ReadSamples(size_t selection, uint32_t first_row, uint32_t rows_max) {
  return Ask<std::vector<Samples>>(wire::Verb::kReadSamples, selection, first_row, rows_max);
}

LabelTable RemoteShard::Series() { return Ask<LabelTable>(wire::Verb::kSeries); }
storage::Status RemoteShard::Status() { return Ask<storage::Status>(wire::Verb::kStatus); }

}  // namespace kiln::cluster

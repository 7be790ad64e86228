#include "cluster/query/sessions.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "gpu/device.h"
#include "gpu/trace.h"

namespace kiln::cluster {

struct Sessions::Session {
  // Its interrupt may be held by others for longer than the session lives.
  const std::shared_ptr<std::atomic<bool>> is_closed = std::make_shared<std::atomic<bool>>(false);
  Stopwatch unrenewed;  // Guarded by the mutex of Sessions.

  std::mutex use;  // Guards the rest.
  std::unique_ptr<Shard> shard;
  promql::Query query;
  std::optional<promql::Plan> plan;

  promql::Partial Evaluate(wire::Reader& request) {
    if (auto first = request.Get<std::optional<promql::Query>>()) {
      query = std::move(*first);
      plan = promql::MakePlan(query);
    }
    if (const auto shape = request.Get<uint64_t>(); !plan || promql::ShapeOf(*plan) != shape) {
      throw Error(ErrorKind::kUnavailable, "it plans the query in another way, and so must be of another release");
    }
    return shard->Evaluate(query, *plan, request.Get<promql::Fragment>());
  }

  void Serve(wire::Verb verb, wire::Reader& request, wire::Writer& reply) {
    const std::lock_guard lock(use);
    KILN_CHECK(shard != nullptr);
    if (verb == wire::Verb::kList) {
      reply.Put(shard->List(request.Get<size_t>()));
    } else if (verb == wire::Verb::kScan) {
      const auto scan = request.Get<compute::ScanRequest>();
      reply.Put(shard->Scan(scan, request.Get<Shard::Rows>()));
    } else if (verb == wire::Verb::kEvaluate) {
      reply.Put(Evaluate(request));
    } else if (verb == wire::Verb::kReadSamples) {
      const auto selection = request.Get<size_t>();
      const auto first_row = request.Get<uint32_t>();
      reply.Put(shard->ReadSamples(selection, first_row, request.Get<uint32_t>()));
    } else if (verb == wire::Verb::kSeries) {
      reply.Put(shard->Series());
    } else if (verb == wire::Verb::kStatus) {
      reply.Put(shard->Status());
    } else {
      throw Error(ErrorKind::kUnavailable, "it does not know the request");
    }
    reply.Put(shard->stats());
  }
};

Sessions::Sessions(const FederationOptions& options, const Log& log, const Roster& roster, Holdings& holdings,
                   ThreadPool& pool)
    : options_(options),
      log_(log),
      roster_(roster),
      holdings_(holdings),
      pool_(pool),
      reaper_([this](const std::stop_token& stop) { CloseExpired(stop); }) {}

std::string Sessions::Answer(std::string_view request) {
  const gpu::Trace trace("answer a node");
  const auto failure = [](wire::Outcome outcome, ErrorKind kind, std::string_view message) {
    return wire::Writer(outcome, kind, message).Take();
  };
  try {
    wire::Reader reader(request);
    wire::Writer reply(wire::Outcome::kDone);
    Serve(reader, reply);
    return reply.Take();
  } catch (const gpu::DeviceError& error) {
    return failure(wire::Outcome::kGpuFailed, error.kind(), error.what());
  } catch (const Error& error) {
    return failure(wire::Outcome::kFailed, error.kind(), error.what());
  } catch (const std::exception& error) {
    return failure(wire::Outcome::kFailed, ErrorKind::kInternal, error.what());
  }
}

void Sessions::Serve(wire::Reader& request, wire::Writer& reply) {
  if (const auto version = request.Get<int64_t>(); version != wire::kVersion) {
    throw Error(ErrorKind::kUnavailable, fmt::format("it speaks version {} of the nodes' protocol, and was asked in {}",
                                                     wire::kVersion, version));
  }
  const auto verb = request.Get<wire::Verb>();
  const auto id = request.Get<uint64_t>();
  if (verb == wire::Verb::kRenew) return Renew(request.Get<std::vector<uint64_t>>());
  if (verb == wire::Verb::kOpen) return reply.Put(Open(id, request.Get<wire::Opening>()));
  if (verb == wire::Verb::kClose) return Close(id);
  Find(id)->Serve(verb, request, reply);
}

void Sessions::CheckAgreement(const wire::Opening& opening) const {
  if (opening.node != options_.node || opening.log_id != log_.id()) {
    throw Error(ErrorKind::kUnavailable, "another node has its address now");
  }
  // The asker would take this node's parts of their bins for whole series.
  if (!std::ranges::includes(opening.live_rule_names, roster_.LiveRuleNames())) {
    throw Error(ErrorKind::kUnavailable, "it has a live window that this node has not yet heard of");
  }
}

std::vector<wire::Decline> Sessions::Open(uint64_t id, wire::Opening opening) {
  CheckAgreement(opening);
  const auto session = std::make_shared<Session>();
  const std::lock_guard use(session->use);
  {
    const std::lock_guard lock(mutex_);
    KILN_CHECK(sessions_.emplace(id, session).second);
  }
  opening.subject.limits.interrupt = Interrupt(0, [is_closed = session->is_closed] { return is_closed->load(); });
  const auto subject = std::make_shared<const ShardSubject>(std::move(opening.subject));

  std::vector<std::unique_ptr<Shard>> members;
  std::vector<wire::Decline> declines;
  const Stopwatch waiting;
  for (const auto [partition, offset] : opening.partitions) {
    KILN_CHECK(partition < log_.partitions());
    const int64_t left_ms = std::max<int64_t>(0, opening.wait_ms - static_cast<int64_t>(waiting.Seconds() * kSecondMs));
    try {
      members.push_back(NewLocalShard(holdings_.Reach(partition, offset, left_ms, subject->limits.interrupt), subject));
    } catch (const Error& error) {
      declines.push_back({partition, error.what()});
    }
  }
  const auto on_pool = [&pool = pool_](size_t count, const std::function<void(size_t)>& task) {
    pool.ParallelFor(count, task);
  };
  session->shard = NewShardUnion(std::move(members), on_pool, opening.reply_bytes_max);
  return declines;
}

std::shared_ptr<Sessions::Session> Sessions::Find(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) throw Error(ErrorKind::kUnavailable, "it no longer has the query's snapshot");
  return found->second;
}

void Sessions::Renew(const std::vector<uint64_t>& ids) {
  const std::lock_guard lock(mutex_);
  for (const uint64_t id : ids) {
    if (const auto found = sessions_.find(id); found != sessions_.end()) found->second->unrenewed = {};
  }
}

void Sessions::Close(uint64_t id) {
  // Dropping a snapshot waits for its GPU, so that comes after the lock.
  const auto closed = [&] {
    const std::lock_guard lock(mutex_);
    return sessions_.extract(id);
  }();
  if (closed) *closed.mapped()->is_closed = true;
}

void Sessions::CloseExpired(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<uint64_t> expired;
    {
      std::unique_lock lock(mutex_);
      stopped_.wait_for(lock, stop, std::chrono::milliseconds(options_.lease_ms / 4), [] { return false; });
      for (const auto& [id, session] : sessions_) {
        if (session->unrenewed.Seconds() > Seconds(options_.lease_ms)) expired.push_back(id);
      }
    }
    for (const uint64_t id : expired) Close(id);
  }
}

size_t Sessions::size() const {
  const std::lock_guard lock(mutex_);
  return sessions_.size();
}

}  // namespace kiln::cluster

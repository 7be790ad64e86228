#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "base/thread_pool.h"
#include "cluster/query/federation.h"
#include "cluster/query/wire.h"

namespace kiln::cluster {

// The snapshots that nodes hold of this one's partitions. Each lasts until it is closed, or is no longer renewed; that
// also interrupts its work. Thread-safe.
class Sessions {
 public:
  // Borrows all arguments.
  Sessions(const FederationOptions& options, const Log& log, const Roster& roster, Holdings& holdings,
           ThreadPool& pool);

  // As Federation's.
  std::string Answer(std::string_view request);
  size_t size() const;

 private:
  struct Session;

  void Serve(wire::Reader& request, wire::Writer& reply);
  std::vector<wire::Decline> Open(uint64_t id, wire::Opening opening);
  void CheckAgreement(const wire::Opening& opening) const;
  std::shared_ptr<Session> Find(uint64_t id) const;
  void Renew(const std::vector<uint64_t>& ids);
  void Close(uint64_t id);
  void CloseExpired(const std::stop_token& stop);

  const FederationOptions& options_;
  const Log& log_;
  const Roster& roster_;
  Holdings& holdings_;
  ThreadPool& pool_;

  mutable std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::map<uint64_t, std::shared_ptr<Session>> sessions_;
  std::jthread reaper_;
};

}  // namespace kiln::cluster

#pragma once

#include <string_view>
#include <vector>

#include "access/fair_queue.h"
#include "base/thread_pool.h"
#include "doctor/doctor.h"
#include "server/call.h"
#include "server/parameters.h"

// What the routes that ask the doctor share.
namespace kiln::server {

// The server's, unless `timeout` is shorter.
int64_t TimeLimitMs(const Call& call, const Parameters& parameters);

// From `match[]` or `selector`.
std::vector<Matcher> GpuSelectorOf(const Parameters& parameters);

// The server's settings, changed by `settings`, `watch`, `min_duration`, `gpu_hour_price` and `kwh_price`.
doctor::Settings SettingsOf(const Call& call, const Parameters& parameters);

// One request's turn with the doctor. It holds a query's slot, and all its work shares one time limit.
class Examination {
 public:
  // Waits for the turn, and throws as Call::AwaitQuerySlot does.
  Examination(const Call& call, const Parameters& parameters);

  const compute::QueryLimits& limits() const { return limits_; }
  ThreadPool& pool() { return pool_; }

 private:
  Examination(const Call& call, int64_t timeout_ms);

  const compute::QueryLimits limits_;
  const access::FairQueue::Held turn_;
  const access::FairQueue::Held query_slot_;
  ThreadPool pool_;
};

}  // namespace kiln::server

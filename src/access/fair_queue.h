#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/slots.h"

namespace kiln::access {

// Slots that tenants share. A tenant gets one only while more are free than it holds, so it never has more than half,
// and a newcomer finds one free. A freed slot goes to the tenant that holds fewest, and among equals in turn. The
// tenant without a name has no rivals, and may take all. Thread-safe.
class FairQueue {
  struct Tenant {
    size_t held = 0;
    size_t waiting = 0;
    uint64_t turn = 0;  // When it came, or last gave a slot back.
  };
  using Tenants = std::map<std::string, Tenant, std::less<>>;
  struct Release {
    void operator()(FairQueue* queue) const;
    Tenants::iterator tenant;
  };

 public:
  using Held = std::unique_ptr<FairQueue, Release>;

  explicit FairQueue(size_t slots) : slots_(slots), free_(slots) {}

  // Null if it would have to wait behind `waiting_max` of the same tenant. While it waits, it now and then calls
  // `check()`, which may throw to give up.
  Held Take(std::string_view tenant, size_t waiting_max, const std::function<void()>& check);

  Slots::Line line() const;

 private:
  struct Waiter {
    Tenants::iterator tenant;
    bool has_slot = false;
    std::condition_variable served;
  };

  bool MayTake(Tenants::const_iterator tenant) const;
  void Serve();
  void Leave(Waiter& waiter);
  void GiveBack(Tenants::iterator tenant);
  void ForgetIfIdle(Tenants::iterator tenant);

  const size_t slots_;
  mutable std::mutex mutex_;
  size_t free_;
  uint64_t turn_ = 0;
  Tenants tenants_;
  std::list<Waiter*> waiters_;  // By arrival. None of them may take a slot.
};

}  // namespace kiln::access

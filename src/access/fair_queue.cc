#include "access/fair_queue.h"

#include <chrono>
#include <utility>

namespace kiln::access {

void FairQueue::Release::operator()(FairQueue* queue) const {
  const std::scoped_lock lock(queue->mutex_);
  queue->GiveBack(tenant);
}

FairQueue::Held FairQueue::Take(std::string_view tenant, size_t waiting_max, const std::function<void()>& check) {
  constexpr std::chrono::milliseconds kCheckInterval(20);
  std::unique_lock lock(mutex_);
  Waiter self = {tenants_.try_emplace(std::string(tenant), Tenant{.turn = ++turn_}).first};
  waiters_.push_back(&self);
  const size_t ahead = self.tenant->second.waiting++;
  Serve();
  if (!self.has_slot && ahead >= waiting_max) {
    Leave(self);
    return nullptr;
  }
  while (!self.served.wait_for(lock, kCheckInterval, [&] { return self.has_slot; })) {
    lock.unlock();
    try {
      check();
    } catch (...) {
      lock.lock();
      Leave(self);
      throw;
    }
    lock.lock();
  }
  return {this, Release{self.tenant}};
}

Slots::Line FairQueue::line() const {
  const std::scoped_lock lock(mutex_);
  return {slots_ - free_, waiters_.size()};
}

bool FairQueue::MayTake(Tenants::const_iterator tenant) const {
  return free_ > (tenant->first.empty() ? 0 : tenant->second.held);
}

void FairQueue::Serve() {
  const auto rank = [](const Waiter* waiter) {
    return std::pair(waiter->tenant->second.held, waiter->tenant->second.turn);
  };
  while (true) {
    auto next = waiters_.end();
    for (auto waiter = waiters_.begin(); waiter != waiters_.end(); ++waiter) {
      if (MayTake((*waiter)->tenant) && (next == waiters_.end() || rank(*waiter) < rank(*next))) next = waiter;
    }
    if (next == waiters_.end()) return;
    Waiter& chosen = **next;
    waiters_.erase(next);
    --free_;
    --chosen.tenant->second.waiting;
    ++chosen.tenant->second.held;
    chosen.has_slot = true;
    chosen.served.notify_one();
  }
}

void FairQueue::Leave(Waiter& waiter) {
  if (waiter.has_slot) return GiveBack(waiter.tenant);
  waiters_.remove(&waiter);
  --waiter.tenant->second.waiting;
  ForgetIfIdle(waiter.tenant);
}

void FairQueue::GiveBack(Tenants::iterator tenant) {
  ++free_;
  --tenant->second.held;
  tenant->second.turn = ++turn_;
  ForgetIfIdle(tenant);
  Serve();
}

void FairQueue::ForgetIfIdle(Tenants::iterator tenant) {
  if (tenant->second.held + tenant->second.waiting == 0) tenants_.erase(tenant);
}

}  // namespace kiln::access

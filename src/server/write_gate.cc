#include "server/write_gate.h"

#include <fmt/format.h>

#include <chrono>

#include "server/errors.h"

namespace kiln::server {
namespace {

// A small write takes only a part of a large one's place: it costs little, and many must share each sync.
constexpr size_t kLargeWriteShares = 16;
constexpr size_t kShareBytes = 4 << 10;

}  // namespace

WriteGate::WriteGate(const WriteLimits& limits)
    : limits_(limits), free_shares_(limits.at_once_max * kLargeWriteShares) {}

WriteGate::Turn::Turn(WriteGate& gate, size_t body_bytes)
    : gate_(gate), shares_(std::min(body_bytes / kShareBytes + 1, kLargeWriteShares)) {
  const WriteLimits& limits = gate.limits_;
  std::unique_lock lock(gate.mutex_);
  const auto self = gate.waiters_.emplace(gate.waiters_.end());
  const bool has_turn = self->may_go.wait_for(lock, std::chrono::milliseconds(limits.wait_ms_max), [&] {
    return self == gate.waiters_.begin() && gate.free_shares_ >= shares_;
  });
  const auto waited_ms = static_cast<size_t>(self->waited.Seconds() * kSecondMs);
  gate.waiters_.erase(self);
  gate.WakeFirst();
  if (!has_turn) {
    throw Refusal(503, fmt::format("Kiln is overloaded: the write waited {} for its turn; nothing of it was stored, so "
                                   "send it again, or {}",
                                   FormatDuration(limits.wait_ms_max), NoteRefusal(Limit::kWriteWaitMs)));
  }
  gate.free_shares_ -= shares_;
  ++gate.working_;
  // In even steps, of which the last is at half the wait that gets writes refused.
  patterns_to_shed_ = std::min(2 * waited_ms * limits.shed.size() / limits.overload_wait_ms, limits.shed.size());
}

WriteGate::Turn::~Turn() {
  const std::lock_guard lock(gate_.mutex_);
  gate_.free_shares_ += shares_;
  --gate_.working_;
  gate_.WakeFirst();
}

void WriteGate::WakeFirst() {
  if (!waiters_.empty()) waiters_.front().may_go.notify_one();
}

WriteGate::Line WriteGate::line() const {
  const std::lock_guard lock(mutex_);
  return {working_, waiters_.size(), waiters_.empty() ? 0 : waiters_.front().waited.Seconds()};
}

bool WriteGate::IsOverloaded() const { return line().longest_wait_seconds >= Seconds(limits_.overload_wait_ms); }

}  // namespace kiln::server

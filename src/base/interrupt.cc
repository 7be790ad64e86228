#include "base/interrupt.h"

#include <atomic>
#include <ctime>
#include <mutex>

#include "base/error.h"
#include "base/limits.h"

namespace kiln {
namespace {

constexpr int64_t kAskEveryMs = 10;

// It ticks only every few milliseconds, and is several times quicker to read than the fine clock.
int64_t CoarseNowMs() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

struct Interrupt::State {
  int64_t timeout_ms = 0;
  std::function<bool()> is_abandoned;
  int64_t start_ms = CoarseNowMs();
  std::mutex asking;
  std::atomic<int64_t> next_ask_ms = 0;
  std::atomic<bool> abandoned = false;
  std::atomic<bool> has_timed_out = false;  // Many threads may find that, and it counts once.
};

Interrupt::Interrupt(int64_t timeout_ms, std::function<bool()> is_abandoned)
    : state_(std::make_shared<State>(timeout_ms, std::move(is_abandoned))) {}

void Interrupt::Check() const {
  if (!state_) return;
  State& state = *state_;
  const int64_t now_ms = CoarseNowMs();
  if (state.timeout_ms > 0 && now_ms - state.start_ms >= state.timeout_ms) {
    throw Error(ErrorKind::kTimeout, "query timed out in expression evaluation; ask for less, or " +
                                         NoteRefusal(Limit::kQueryMs, state.has_timed_out.exchange(true) ? 0 : 1));
  }
  if (state.is_abandoned && now_ms >= state.next_ask_ms) {
    if (const std::unique_lock lock(state.asking, std::try_to_lock); lock) {
      state.next_ask_ms = now_ms + kAskEveryMs;
      if (state.is_abandoned()) state.abandoned = true;
    }
  }
  if (state.abandoned) throw Error(ErrorKind::kCanceled, "query was canceled in expression evaluation");
}

}  // namespace kiln

#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace kiln {

// Ends long work that has run out of time, or that nobody waits for. Cheap to copy; thread-safe.
class Interrupt {
 public:
  // Never fires.
  Interrupt() = default;
  // A `timeout_ms` of 0 is no limit. `is_abandoned` may be empty; it is asked every few milliseconds, by one thread at
  // a time.
  Interrupt(int64_t timeout_ms, std::function<bool()> is_abandoned);

  // Throws kTimeout or kCanceled once it has fired. It takes a few nanoseconds.
  void Check() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln

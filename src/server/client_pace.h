#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/time.h"

namespace kiln::server {

// How far a client is behind the slowest rate that it is allowed. Only the time for which the server waits for it
// counts. A quick start earns no credit, so it cannot send most of a large body and then hold that memory for hours.
class ClientPace {
 public:
  explicit ClientPace(uint64_t bytes_per_second_min) : bytes_per_second_min_(bytes_per_second_min) {}

  // The server waited `seconds`, and `bytes` were moved.
  void Add(double seconds, size_t bytes) {
    lag_seconds_ = std::max(lag_seconds_ + seconds - static_cast<double>(bytes) / bytes_per_second_min_, 0.0);
  }
  void Reset() { lag_seconds_ = 0; }
  int64_t lag_ms() const { return static_cast<int64_t>(lag_seconds_ * kSecondMs); }

 private:
  double bytes_per_second_min_;
  double lag_seconds_ = 0;
};

}  // namespace kiln::server

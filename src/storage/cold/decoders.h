#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/slots.h"
#include "columnar/parquet_file.h"

namespace kiln::storage {

// Lends decoders, whose megabytes of buffers then do not multiply with threads and queries. Thread-safe.
class Decoders {
 public:
  explicit Decoders(size_t count_max) : turns_(count_max) {}

  // Returns `work(decoder)`, which must not wait for anything.
  template <typename Work>
  auto With(Work&& work) {
    const Slots::Held turn = turns_.Take([] {});
    std::unique_ptr<columnar::RowGroupDecoder> decoder = TakeIdle();
    auto result = work(*decoder);
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(decoder));
    return result;
  }

 private:
  std::unique_ptr<columnar::RowGroupDecoder> TakeIdle() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<columnar::RowGroupDecoder>();
    auto decoder = std::move(idle_.back());
    idle_.pop_back();
    return decoder;
  }

  Slots turns_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<columnar::RowGroupDecoder>> idle_;
};

}  // namespace kiln::storage

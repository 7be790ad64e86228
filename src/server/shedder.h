#pragma once

#include <cstdint>
#include <span>

#include "model/batch.h"
#include "model/matcher.h"

namespace kiln::server {

// Leaves out of one write the samples of metrics that match any of some patterns. Events keep their places, even those
// that lose all their fields. Not thread-safe.
class Shedder : private Sink {
 public:
  // Borrows `patterns`.
  explicit Shedder(std::span<const Matcher> patterns) : patterns_(patterns) {}

  // What to write to in place of `destination`, which it borrows.
  Sink& Before(Sink& destination);
  uint64_t shed_samples() const { return shed_samples_; }

 private:
  void Write(const Batch& batch) override;

  std::span<const Matcher> patterns_;
  Sink* destination_ = nullptr;
  uint64_t shed_samples_ = 0;
};

}  // namespace kiln::server

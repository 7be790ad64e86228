#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace kiln::compute {

// What a live window keeps of the events of one group in one stretch of time. A NaN counts, and makes the sum NaN, but
// is no extreme unless all values are NaN.
struct alignas(32) Bin {
  double count = 0;
  double sum = 0;
  double negated_min = -HUGE_VAL;  // So that both extremes only grow.
  double max = -HUGE_VAL;

  bool has_extremes() const { return -negated_min <= max; }
  double Min() const { return has_extremes() ? 0.0 - negated_min : NAN; }
  double Max() const { return has_extremes() ? max + 0.0 : NAN; }
};

// The bins [first, first + count), numbered from 1970.
struct BinRange {
  int64_t first = 0;
  uint32_t count = 0;
};

// A micro-batch, as columns of equal length.
struct BinEvents {
  BinRange bins;  // Holds all of the events, and fits in the ring.
  uint32_t bin_ms = 0;
  std::span<const uint32_t> groups;
  std::span<const uint32_t> offsets_ms;  // From the start of the first bin.
  std::span<const double> values;
};

// For each group, a power of two of slots, in which bin n lies at n modulo their number. The order in which a GPU adds
// is not fixed, so the last digits of a sum are not either. Not thread-safe. After a gpu::DeviceError it is useless.
class BinRing {
 public:
  virtual ~BinRing() = default;

  // Makes room for the groups below `groups`. New ones are empty.
  virtual void Reserve(uint32_t groups) = 0;
  // May return before the events are binned, but has copied them by then.
  virtual void Add(const BinEvents& events) = 0;
  // Group after group.
  virtual std::vector<Bin> Read(std::span<const uint32_t> groups, BinRange bins) = 0;
  // Replaces these bins of the first groups with what Read gave.
  virtual void Write(BinRange bins, std::span<const Bin> contents) = 0;
  // In all groups.
  virtual void Clear(BinRange bins) = 0;
};

std::unique_ptr<BinRing> NewSimdBinRing(uint32_t slots);

}  // namespace kiln::compute

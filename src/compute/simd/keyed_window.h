#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codec/chunk_reader.h"
#include "compute/scan_input.h"

namespace kiln::compute {

// One window of one series as keys: its decimals on the finest scale of its chunks, counted from the least. Those of
// most gauges fit in 31 bits. It serves one window after another, on one thread.
class KeyedWindow {
 public:
  static constexpr int kCodeBitsMax = 24;
  static constexpr uint32_t kKeysMax = 128 << 10;  // A day and a half at 1 Hz, in half a megabyte.
  static constexpr uint32_t kSpareKeys = 16;
  static constexpr int32_t kNoKey = INT32_MAX;

  // The samples [begin, end) of a chunk with a column. A code's key is first_key + code × key_step.
  struct PackedPart {
    codec::Chunk chunk;
    codec::Column column;
    int begin;
    int end;
    uint32_t first_key = 0;
    uint32_t key_step = 0;
  };

  // False if the window has no keys: it is empty or too long, or has deltas, wide codes or values off the scale.
  bool Survey(const ScanView& view, uint32_t row, TimeRange times);

  // The rest is of the last survey, which was true.
  uint32_t samples() const { return samples_; }
  const ScanCounts& counts() const { return counts_; }
  int32_t top_key() const { return top_key_; }
  double ValueOf(int32_t key) const { return (least_ + key) / codec::PowerOfTen(exponent_); }
  std::span<const PackedPart> packed_parts() const { return packed_; }

  // The keys of the samples outside the packed parts. Room follows them for those parts' whole groups, and kSpareKeys.
  std::span<int32_t> PutPlainKeys();

 private:
  struct Surveyor;

  bool FindScale();

  std::vector<PackedPart> packed_;
  // Of flat chunks, exceptions and the open page.
  std::vector<double> plain_values_;
  std::vector<int64_t> plain_decimals_;
  std::vector<uint32_t> plain_repeats_;
  std::vector<int32_t> keys_;
  ScanCounts counts_;
  uint32_t samples_ = 0;
  uint32_t room_ = 0;
  int exponent_ = 0;
  double least_ = 0;  // The decimal of key 0.
  int32_t top_key_ = 0;
};

}  // namespace kiln::compute

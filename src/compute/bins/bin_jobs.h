#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/host_device.h"
#include "compute/bins/bin_ring.h"

// The GPU's work on a ring of bins. It also compiles for the host, where threads run one after another.
namespace kiln::compute {

inline constexpr uint32_t kBinThreads = 512;
// Fewer would spend more on a block's table than on its events.
inline constexpr uint32_t kBinEventsPerBlockMin = 8 * kBinThreads;

struct RingView {
  Bin* bins;
  uint32_t slots;
  uint32_t first_slot;  // Of the range that is worked on.

  RingView(Bin* all, uint32_t slot_count, BinRange range)
      : bins(all), slots(slot_count), first_slot(static_cast<uint32_t>(range.first) & (slot_count - 1)) {}

  KILN_HOST_DEVICE Bin& At(uint32_t group, uint32_t bin) const {
    return bins[size_t{group} * slots + ((first_slot + bin) & (slots - 1))];
  }
};

struct BinEvent {
  uint32_t group;
  uint32_t offset_ms;
  double value;
};

struct EventColumns {
  const uint32_t* groups;
  const uint32_t* offsets_ms;
  const double* values;

  KILN_HOST_DEVICE BinEvent operator[](size_t i) const { return {groups[i], offsets_ms[i], values[i]}; }
};

template <typename T>
KILN_HOST_DEVICE void AddAtomically(T& total, T term) {
#ifdef __CUDA_ARCH__
  atomicAdd(&total, term);
#else
  total += term;
#endif
}

// An extreme soon stops changing, so nearly always this only reads. A stale read is too low, and costs one more turn.
KILN_HOST_DEVICE inline void RaiseAtomically(double& extreme, double value) {
#ifdef __CUDA_ARCH__
  for (double seen = extreme; value > seen;) {
    const unsigned long long expected = __double_as_longlong(seen);
    const auto found =
        atomicCAS(reinterpret_cast<unsigned long long*>(&extreme), expected, __double_as_longlong(value));
    seen = found == expected ? value : __longlong_as_double(found);
  }
#else
  if (value > extreme) extreme = value;
#endif
}

KILN_HOST_DEVICE inline void MergeAtomically(Bin& into, const Bin& part) {
  AddAtomically(into.count, part.count);
  AddAtomically(into.sum, part.sum);
  RaiseAtomically(into.negated_min, part.negated_min);
  RaiseAtomically(into.max, part.max);
}

// A block's bins in shared memory, as one array for each field, so that neighbouring entries lie in different banks.
struct BinTable {
  static constexpr uint32_t kEntryBytes = 3 * sizeof(double) + sizeof(uint32_t);
  // Every card from compute capability 8.0 on gives a block 99 KiB.
  static constexpr uint32_t kEntriesMax = 3584;
  // Copies stop here, which leaves room for four blocks on an H100's multiprocessor.
  static constexpr uint32_t kCopiedEntriesMax = 2000;

  KILN_HOST_DEVICE BinTable(double* memory, uint32_t entries)
      : sums(memory),
        negated_mins(sums + entries),
        maxes(negated_mins + entries),
        counts(reinterpret_cast<uint32_t*>(maxes + entries)) {}

  double* sums;
  double* negated_mins;
  double* maxes;
  uint32_t* counts;
};

// Each block bins its share of the events in a table of its own, and merges that into the ring once. Where there are
// few cells (groups × bins), the table has several copies of each, dealt out by thread, so that the lanes of a warp
// meet neither in an entry nor in a bank.
template <typename Events>
struct BinJob {
  Events events;
  uint32_t count;
  RingView ring;
  uint32_t groups;
  uint32_t bins;
  uint32_t bin_ms;
  uint32_t copies =
      FitsTable() ? std::bit_floor(std::clamp(BinTable::kCopiedEntriesMax / cells(), 1U, kBinThreads)) : 0;

  // If not, events seldom meet in a cell, and go straight to the ring.
  bool FitsTable() const { return uint64_t{groups} * bins <= BinTable::kEntriesMax; }
  KILN_HOST_DEVICE uint32_t cells() const { return groups * bins; }
  KILN_HOST_DEVICE uint32_t entries() const { return cells() * copies; }

  KILN_HOST_DEVICE void AddToRing(size_t i) const {
    const BinEvent event = events[i];
    MergeAtomically(ring.At(event.group, event.offset_ms / bin_ms), {1, event.value, -event.value, event.value});
  }

  // A block takes these three steps, with a barrier between them.

  KILN_HOST_DEVICE void ClearTable(uint32_t thread, BinTable table) const {
    for (uint32_t i = thread; i < entries(); i += kBinThreads) {
      table.sums[i] = 0;
      table.negated_mins[i] = table.maxes[i] = -HUGE_VAL;
      table.counts[i] = 0;
    }
  }

  KILN_HOST_DEVICE void AddToTable(uint32_t block, uint32_t blocks, uint32_t thread, BinTable table) const {
    constexpr uint32_t kAtOnce = 4;  // Loads in flight; the atomics would keep the compiler from hoisting them.
    const uint32_t copy = thread & (copies - 1);
    const auto add = [&](BinEvent event) {
      const uint32_t bin = bins == 1 ? 0 : event.offset_ms / bin_ms;
      const uint32_t entry = (bin * groups + event.group) * copies + copy;
      AddAtomically(table.counts[entry], 1U);
      AddAtomically(table.sums[entry], event.value);
      RaiseAtomically(table.negated_mins[entry], -event.value);
      RaiseAtomically(table.maxes[entry], event.value);
    };
    constexpr size_t kTurnEvents = size_t{kAtOnce} * kBinThreads;
    // All threads of a block take the same number of turns.
    for (size_t first = block * kTurnEvents; first < count; first += blocks * kTurnEvents) {
      const auto position = [&](uint32_t k) { return first + k * kBinThreads + thread; };
      BinEvent loaded[kAtOnce];
      for (uint32_t k = 0; k < kAtOnce; ++k) loaded[k] = events[std::min<size_t>(position(k), count - 1)];
      for (uint32_t k = 0; k < kAtOnce; ++k) {
        if (position(k) < count) add(loaded[k]);
#ifdef __CUDA_ARCH__
        __syncwarp();  // Or the lanes that the atomics' loops have parted would stay apart, and load one by one.
#endif
      }
    }
  }

  KILN_HOST_DEVICE void MergeTable(uint32_t thread, BinTable table) const {
    for (uint32_t cell = thread; cell < cells(); cell += kBinThreads) {
      Bin total;
      for (uint32_t k = 0; k < copies; ++k) {
        // Neighbouring threads start at different copies, and so in different banks.
        const uint32_t entry = cell * copies + ((k + thread) & (copies - 1));
        total = {total.count + table.counts[entry], total.sum + table.sums[entry],
                 std::fmax(total.negated_min, table.negated_mins[entry]), std::fmax(total.max, table.maxes[entry])};
      }
      if (total.count > 0) MergeAtomically(ring.At(cell % groups, cell / groups), total);
    }
  }
};

// The next three are called for each row and each bin of a range.

struct ReadBinsJob {
  RingView ring;
  const uint32_t* groups;  // By row.
  uint32_t bins;
  Bin* result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t bin) const {
    result[size_t{row} * bins + bin] = ring.At(groups[row], bin);
  }
};

struct WriteBinsJob {
  RingView ring;
  const Bin* contents;
  uint32_t bins;

  KILN_HOST_DEVICE void operator()(uint32_t group, uint32_t bin) const {
    ring.At(group, bin) = contents[size_t{group} * bins + bin];
  }
};

struct ClearBinsJob {
  RingView ring;

  KILN_HOST_DEVICE void operator()(uint32_t group, uint32_t bin) const { ring.At(group, bin) = Bin(); }
};

}  // namespace kiln::compute

#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "compute/backend.h"
#include "compute/jobs/map_jobs.h"
#include "compute/series_walk.h"

// count_values, without the cells leaving the back end: their distinct values are gathered in a hash set for each
// group, and only those go to the host, which gives each a row.
namespace kiln::compute {

// Returns what the word held.
KILN_HOST_DEVICE inline uint64_t FetchAdd(uint64_t* word, uint64_t amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(reinterpret_cast<unsigned long long*>(word), amount);
#else
  return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

// Returns what the word held.
KILN_HOST_DEVICE inline uint64_t SetIfEqual(uint64_t* word, uint64_t expected, uint64_t value) {
#ifdef __CUDA_ARCH__
  const uint64_t held = *static_cast<volatile uint64_t*>(word);
  return held != expected ? held : atomicCAS(reinterpret_cast<unsigned long long*>(word), expected, value);
#else
  if (const uint64_t held = __atomic_load_n(word, __ATOMIC_RELAXED); held != expected) return held;
  __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

// A group's set has two slots for each of its cells, so it never fills.
struct ValueSets {
  static constexpr uint64_t kEmpty = kStaleBits;
  static constexpr uint32_t kSlotsPerCell = 2;

  GroupedMatrix source;
  const uint32_t* group_of_row;
  Table<uint64_t> slots;  // By position among the grouped rows.

  KILN_HOST_DEVICE uint64_t KeyAt(uint32_t row, uint32_t step) const {
    constexpr uint64_t kNanBits = 0x7ff8000000000001;
    const double cell = source.table[row][step];
    return IsNan(cell) && !IsAbsent(cell) ? kNanBits : BitsOf(cell);
  }
};

struct InsertValuesJob {
  ValueSets sets;
  uint64_t* distinct;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    const uint64_t key = sets.KeyAt(row, step);
    if (key == ValueSets::kEmpty) return;
    const uint32_t* const begin = sets.source.begins + sets.group_of_row[row];
    const uint64_t size = (begin[1] - begin[0]) * sets.slots.columns;
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const uint64_t mixed = (key ^ (key >> 32)) * kGoldenRatio;
    auto slot = static_cast<uint64_t>((__uint128_t{(mixed ^ (mixed >> 29)) * kGoldenRatio} * size) >> 64);
    for (;; slot = slot + 1 == size ? 0 : slot + 1) {
      const uint64_t held = SetIfEqual(sets.slots[begin[0]] + slot, ValueSets::kEmpty, key);
      if (held == ValueSets::kEmpty) FetchAdd(distinct, 1);
      if (held == ValueSets::kEmpty || held == key) return;
    }
  }
};

// In no particular order.
struct ListValuesJob {
  ValueSets sets;
  uint64_t* listed;
  Backend::GroupValue* list;

  KILN_HOST_DEVICE void operator()(uint32_t position, uint32_t column) const {
    const uint64_t key = sets.slots[position][column];
    if (key != ValueSets::kEmpty) list[FetchAdd(listed, 1)] = {key, sets.group_of_row[sets.source.rows[position]]};
  }
};

KILN_HOST_DEVICE inline bool ListsBefore(const Backend::GroupValue& left, const Backend::GroupValue& right) {
  return left.group != right.group ? left.group < right.group : left.bits < right.bits;
}

struct TallyValuesJob {
  ValueSets sets;
  const Backend::GroupValue* list;  // Sorted by ListsBefore.
  uint32_t listed;
  Table<uint64_t> tallies;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    const Backend::GroupValue value = {sets.KeyAt(row, step), sets.group_of_row[row]};
    if (value.bits == ValueSets::kEmpty) return;
    FetchAdd(&tallies[FirstWhere(0, listed, [&](uint32_t i) { return !ListsBefore(list[i], value); })][step], 1);
  }
};

// Turns tallies into cells, in place.
struct FinishTalliesJob {
  Table<uint64_t> tallies;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    uint64_t& word = tallies[row][step];
    word = word == 0 ? kStaleBits : BitsOf(static_cast<double>(word));
  }
};

}  // namespace kiln::compute

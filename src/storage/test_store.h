#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/batch.h"
#include "model/history.h"
#include "storage/store.h"

// What the storage tests share. Their series are `m{id="N"}`.
namespace kiln::storage {

struct TestSample {
  int series;
  int64_t time_ms;
  double value;
};

Batch BatchOf(const std::vector<TestSample>& samples);

// The bits of each value, by series and time: the plain model of a store.
using Contents = std::map<int, std::map<int64_t, uint64_t>>;

// Keeps the first value at each time.
void AddTo(Contents& contents, const std::vector<TestSample>& samples);
uint64_t CountOf(const Contents& contents);

std::vector<compute::Selection> SelectAll();
// Fails the test if a series' times do not strictly ascend.
Contents ContentsOf(compute::Snapshot& snapshot);
Contents ContentsOf(Store& store);

uint64_t SamplesIn(const Store& store, compute::Tier tier);

}  // namespace kiln::storage

#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/expect_error.h"
#include "base/faulty_env.h"
#include "storage/test_store.h"

namespace kiln::storage {

// For tests: a store in RAM that keeps one day warm and does nothing unless told to, beside what it should hold.
struct TieredStore {
  static constexpr int kSeries = 4;
  static constexpr uint64_t kSamplesPerDay = kSeries * 48;

  // A sample every half hour for each series. Day 0 starts at kStartMs.
  static std::vector<TestSample> Days(int first, int count) {
    return Ticks(kSeries, kStartMs + first * kDayMs, 30 * kMinuteMs, count * 48);
  }
  static constexpr TimeRange Day(int day) { return {kStartMs + day * kDayMs, kStartMs + (day + 1) * kDayMs - 1}; }

  Store& Reopen() {
    store.reset();
    return store.emplace(options);
  }
  // Days 0 and 1 are cold, and day 2 is warm.
  void FillThreeDays() {
    if (!store) Reopen();
    Write(Days(0, 3));
    store->Flush();
    EXPECT_EQ(SamplesIn(*store, compute::Tier::kCold), 2 * kSamplesPerDay);
    EXPECT_EQ(store->status().blocks_to_spill, 0);
  }
  void Write(const std::vector<TestSample>& samples) {
    store->Write(BatchOf(samples));
    AddTo(expected, samples);
  }
  void Delete(const std::vector<compute::Selection>& selections) {
    store->Delete(selections);
    DeleteFrom(expected, selections);
  }

  // What is wrong with the store's samples in `range`, or nothing.
  std::string Fault(TimeRange range = {}) {
    return Difference(ContentsOf(*store->Open(SelectAll(range), {})), SelectFrom(expected, {{}, range}));
  }

  FaultyEnv env;
  Options options{.directory = "/data",
                  .env = &env,
                  .threads = 2,
                  .partitions = 2,
                  .warm_age_ms = kDayMs,
                  .accelerated_series_min = 0,
                  .row_group_rows = 64,
                  .works_in_background = false};
  std::optional<Store> store;
  Contents expected;
};

}  // namespace kiln::storage

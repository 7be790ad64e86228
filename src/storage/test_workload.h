#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "storage/options.h"
#include "storage/test_store.h"

namespace kiln::storage {

// For tests: seeded writes, deletes and options. Samples lie in small clusters over many days, often across the edge of
// a window or a day, so that few samples make many kinds of files. `stored` is what the store holds.
class Workload {
 public:
  // An odd seed starts before 1970. Without `metrics`, the seed picks some.
  explicit Workload(uint64_t seed, std::vector<int> metrics = {});

  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool OneIn(uint64_t chances) { return Below(chances) == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  // The clock, which depending on the seed is about at the newest sample, far ahead of it, or behind it.
  int64_t now_ms() const { return newest_ms_ + clock_lead_ms_; }
  void Wait(int64_t duration_ms) { newest_ms_ += duration_ms; }

  // Of the lasting series, from minutes to hours after the last ones.
  std::vector<TestSample> NextSamples();
  // Of series that never come again.
  std::vector<TestSample> ShortLivedSamples();
  // Around a past time: repeats with other values, new samples and new series.
  std::vector<TestSample> LateSamples(const Contents& stored);
  // Some of `samples`, with other values.
  std::vector<TestSample> SamplesAgain(const Contents& samples);

  // Each picks a stored series, if there is one, and mostly others too.
  std::vector<Matcher> Matchers(const Contents& stored);
  // Its ends are at samples, next to them, or open.
  TimeRange Range(const Contents& stored);

  // Sets those that may change from one start to the next.
  void ChangePolicy(Options& options);

 private:
  double Value();
  // The series and time of a stored sample, or else of one that could be.
  std::pair<int, int64_t> AnySample(const Contents& stored);
  void AddCluster(int series, int64_t around_ms, std::vector<TestSample>& samples);

  std::mt19937_64 random_;
  std::vector<int> metrics_;
  int64_t newest_ms_;
  int64_t clock_lead_ms_;
  int next_id_;
};

}  // namespace kiln::storage

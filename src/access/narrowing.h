#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compute/source.h"
#include "model/batch.h"
#include "model/matcher.h"

// Where a token's matchers are enforced. Whatever reads or writes through these needs to know nothing of tokens.
namespace kiln::access {

// The series of another source that pass some matchers. Its snapshots and tables are that source's, so they may
// outlive it. Thread-safe.
class NarrowedSource : public compute::Source {
 public:
  // Borrows both.
  NarrowedSource(compute::Source& whole, std::span<const Matcher> matchers) : whole_(whole), matchers_(matchers) {}

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    return whole_.Open(Narrow(selections), limits);
  }
  LabelTable Series(std::span<const compute::Selection> selections) override {
    return whole_.Series(Narrow(selections));
  }

  std::vector<compute::Selection> Narrow(std::span<const compute::Selection> selections) const;
  // From its oldest sample to its newest, given those times of the whole source. It costs some dozens of look-ups.
  TimeRange TimesWithin(TimeRange whole);
  // Only the end of that, which seldom needs the cold tier.
  std::optional<int64_t> NewestWithin(TimeRange whole);

 private:
  bool HasAnyIn(TimeRange range);

  compute::Source& whole_;
  std::span<const Matcher> matchers_;
};

// Passes on only the samples of series that pass some matchers. Events keep their places, even those that lose all
// their fields. Not thread-safe.
class NarrowedSink : public Sink {
 public:
  // Borrows both.
  NarrowedSink(Sink& destination, std::span<const Matcher> matchers) : destination_(destination), matchers_(matchers) {}

  void Write(const Batch& batch) override;

  uint64_t passed_samples() const { return passed_samples_; }
  uint64_t refused_samples() const { return refused_samples_; }
  const std::string& first_refused_series() const { return first_refused_series_; }

 private:
  Batch Sift(const Batch& batch, const std::vector<bool>& metrics, const std::vector<bool>& label_keys);

  Sink& destination_;
  std::span<const Matcher> matchers_;
  uint64_t passed_samples_ = 0;
  uint64_t refused_samples_ = 0;
  std::string first_refused_series_;
};

}  // namespace kiln::access

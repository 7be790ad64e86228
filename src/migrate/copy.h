#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ingest/report.h"
#include "migrate/connection.h"
#include "model/batch.h"

namespace kiln::migrate {

class SampleApi;

struct CopyOptions {
  ConnectionOptions connection;
  std::vector<Selector> selectors;  // None takes all series.
  TimeRange times = kApiTimes;
  bool tries_remote_read = true;
};

// Copies the raw samples of a Prometheus, or of a server with its API, oldest first. It holds one slice of time, and
// fits the slices to what the server allows. Not thread-safe.
class Copy {
 public:
  // Asks the server which API it has. Throws kUnavailable if it cannot.
  explicit Copy(CopyOptions options);
  ~Copy();

  bool done() const { return next_ms_ > times_.max_ms; }
  // Writes the next slice. Throws what `sink` does, or that the server failed; next_ms() has then not moved past any
  // sample that is still missing.
  void Advance(Sink& sink);

  // All earlier samples have been written.
  int64_t next_ms() const { return next_ms_; }
  // An event is one sample.
  const ingest::Report& report() const { return report_; }

 private:
  void SkipGap();
  void Shrink(TimeRange refused, const Error& refusal);
  void Fit(TimeRange slice, uint64_t bytes);

  Connection connection_;
  std::vector<Selector> selectors_;
  TimeRange times_;
  std::unique_ptr<SampleApi> api_;
  ingest::Report report_;

  int64_t next_ms_;
  int64_t slice_ms_;
  bool may_be_in_gap_ = true;
  double target_bytes_;                   // For the answers of one slice.
  uint64_t largest_bytes_ = 0;            // That the server has given.
  int64_t refused_until_ms_ = INT64_MIN;  // The end of the last slice that was too large.
};

}  // namespace kiln::migrate

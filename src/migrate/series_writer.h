#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ingest/batch_writer.h"
#include "model/sample.h"

namespace kiln::migrate {

// Stores the series of one slice of time. Borrows `sink`.
class SeriesWriter {
 public:
  SeriesWriter(Sink& sink, TimeRange slice) : writer_(sink), slice_(slice) {}

  // `labels` has `__name__` among them. The samples of a series that Kiln cannot name are rejected.
  void Begin(std::vector<Label>& labels);
  // Passes over a sample outside the slice, which another slice brings.
  void Add(int64_t time_ms, double value);
  void SkipHistograms(uint64_t count) { writer_.report().skipped_histograms += count; }

  ingest::Report Finish() { return writer_.Finish(); }

 private:
  ingest::BatchWriter writer_;
  TimeRange slice_;
  ingest::MetricSlots metrics_;
  ingest::MetricSlot* metric_ = nullptr;  // Null if the series has a fault.
  std::string fault_;
};

}  // namespace kiln::migrate

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::ingest {

// What became of one request or file. In remote write, an event is one sample of one series; in OTLP, a rejected one
// is a data point.
struct Report {
  std::string format;   // What an event file was recognised as, such as "nvidia-smi dmon".
  uint64_t events = 0;  // Written to the sink, which drops those that it already has.
  uint64_t samples = 0;
  uint64_t rejected_events = 0;
  uint64_t first_bad_line = 0;  // From 1. Zero if nothing was rejected, or the format has no lines.
  std::string first_bad_reason;

  uint64_t skipped_histograms = 0;  // Native histograms, which Kiln does not store.
  uint64_t skipped_exemplars = 0;
  // Choices that the user should hear of, such as a title row that was passed over. None of them is a failure.
  std::vector<std::string> notes;

  // If not, a request is answered with 400 and an import fails, both with Summary().
  bool ok() const { return rejected_events == 0; }
  void Reject(uint64_t line, std::string_view reason, uint64_t count = 1);
  // One line, such as "stored 9 events (18 samples) and rejected 1; line 4: the time "soon" is not ...".
  std::string Summary() const;
};

}  // namespace kiln::ingest

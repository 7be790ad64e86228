#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "columnar/sample_writer.h"
#include "compute/source.h"

namespace kiln::columnar {

// The raw samples that some selectors pick, each once, as they were at one moment. They are read a day at a time, so
// memory follows the number of series and not that of samples. Not thread-safe. It must not outlive its source.
class Export {
 public:
  // All `selections` have the same range. `stored` says about where the source's samples lie, and only guides the cuts.
  Export(compute::Source& source, const std::vector<compute::Selection>& selections, TimeRange stored,
         compute::QueryLimits limits);

  // Writes slice after slice of time; in each, series after series; and of each, the oldest sample first.
  void Write(const FileFormat& format, Output output);

 private:
  std::vector<std::string> LabelNames();
  void WriteSlice(size_t slice, SampleWriter& writer);

  size_t selectors_;
  size_t slices_ = 0;
  Interrupt interrupt_;
  std::unique_ptr<compute::Snapshot> snapshot_;  // Has a selection for each slice and selector.
};

}  // namespace kiln::columnar

#pragma once

#include <string>
#include <vector>

#include "model/sample.h"

namespace kiln {

// Past samples that can be read by series and time, in any order. A store writes them straight to blocks.
class History {
 public:
  struct Series {
    std::string metric;
    std::string label_key;  // Made by AppendLabelKey.
    TimeRange range;        // Holds all of its samples.
  };

  virtual ~History() = default;
  // No series is listed twice.
  virtual const std::vector<Series>& series() const = 0;
  // Replaces `samples` with those of a series in `range`, in time order. Of several at one time, the first counts.
  // Called from many threads at once.
  virtual void Read(size_t series, TimeRange range, Samples& samples) const = 0;
  // The series has no sample from `from_ms` until the time returned. A history with long gaps overrides this.
  virtual int64_t SkipGap(size_t /*series*/, int64_t from_ms) const { return from_ms; }
};

}  // namespace kiln

#pragma once

#include <absl/container/btree_map.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "index/series_index.h"
#include "storage/version.h"

namespace kiln::storage {

// The blocks that a spill reads, by metric and series. Immutable.
class LeavingBlocks {
 public:
  struct Series {
    std::string_view label_key;
    uint32_t id = 0;
    uint32_t partition = 0;
    uint64_t samples = 0;
  };

  // `blocks` are verified, have their ids from `index`, and stand in the order of their version.
  LeavingBlocks(BlockList blocks, index::SeriesIndex index);

  const absl::btree_map<std::string_view, std::vector<Series>>& by_metric() const { return by_metric_; }
  // Replaces `samples`.
  void Read(const Series& series, Samples& samples) const;

 private:
  BlockList blocks_;
  index::SeriesIndex index_;  // Holds the text.
  SegmentList segments_;
  absl::btree_map<std::string_view, std::vector<Series>> by_metric_;
};

}  // namespace kiln::storage

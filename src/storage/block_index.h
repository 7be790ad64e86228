#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "model/batch.h"
#include "model/sample.h"

namespace kiln::storage {

// The end of a block's file: all that is known of it without reading its chunks. See docs/format/files.md.
struct BlockIndex {
  struct Series {
    uint32_t metric;     // A position in `metrics`.
    uint32_t label_set;  // A position in `label_keys`.
    uint32_t directory;  // The word at which its entries start.
    uint32_t chunks;
    uint32_t samples;
    TimeRange times;
  };

  uint32_t partition = 0;
  int64_t window = 0;
  uint64_t samples = 0;
  uint64_t chunk_bytes = 0;  // The file starts with these.
  uint32_t chunk_checksum = 0;
  StringList metrics;
  StringList label_keys;
  std::vector<Series> series;  // In the order of the file.

  // The bytes that follow the chunks.
  std::string Encode(const std::filesystem::path& path) const;
  // Throws kCorrupt.
  static BlockIndex Decode(const std::filesystem::path& path, std::string_view file);
};

}  // namespace kiln::storage

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/env.h"
#include "compute/source.h"
#include "storage/own_series.h"

namespace kiln::storage {

// Of some Parquet files.
struct ColdTotals {
  TimeRange times = TimeRange::Empty();
  uint64_t samples = 0;
  uint64_t bytes = 0;
  uint64_t files = 0;

  void Add(const ColdTotals& other);
  void AppendTo(std::string& out) const;
  static ColdTotals Read(ByteReader& reader);
};

struct ColdDay {
  int64_t day = 0;      // Counted from 1970, in UTC.
  uint64_t number = 0;  // Of the list of its files.
  ColdTotals totals;
  UserShare user;
};

// Hides the samples that a selection picks in the blocks and cold files numbered below `before`.
struct Tombstone {
  compute::Selection selection;
  uint64_t before = 0;
};

// Says what a data folder holds. A change takes effect when the manifest is replaced, and not before.
struct Manifest {
  struct Partition {
    uint64_t log_position = 1;               // All that the log had for the partition before this is in its blocks.
    std::vector<uint64_t> blocks;            // By window, and within one in the order of their making.
    int64_t spilled_through_ms = INT64_MIN;  // As in PartitionVersion.
  };

  std::vector<Partition> partitions;
  uint64_t next_number = 1;  // For a block, a day list or a tombstone.
  std::vector<Tombstone> tombstones;
  std::string cold_location;  // Empty for the data folder's own.
  std::vector<ColdDay> days;  // Ascending.
  // Keys in the cold store that no day lists: of files that were replaced, or that were about to be written.
  std::vector<std::string> garbage;
  OwnSeries own;  // It only grows.

  // Throws kCorrupt.
  static Manifest Read(Env& env, const std::filesystem::path& path);
  static Manifest Decode(std::string_view bytes);
  std::string Encode() const;
  // Atomically and durably. If it throws, either manifest may be the one on disk.
  void Write(Env& env, const std::filesystem::path& path) const;
};

}  // namespace kiln::storage

#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/env.h"
#include "index/series_index.h"
#include "model/sample.h"
#include "storage/run_table.h"

namespace kiln::storage {

struct SeriesTimes {
  uint32_t series;
  TimeRange times;
};

// An immutable file with the samples of one partition in one window, mapped into memory. Thread-safe.
class Block {
 public:
  // Reads only the file's index: adds its series to `index`, and their times to `series_times`. Throws kCorrupt.
  Block(Env& env, std::filesystem::path path, uint64_t number, index::SeriesIndex& index,
        std::vector<SeriesTimes>& series_times);

  const std::filesystem::path& path() const { return path_; }
  uint64_t number() const { return number_; }
  uint32_t partition() const { return partition_; }
  int64_t window() const { return window_; }
  TimeRange times() const { return times_; }
  uint64_t samples() const { return samples_; }
  const MappedFile& file() const { return *file_; }
  const RunTable& runs() const { return runs_; }

  // The chunks. Call Verify before reading them.
  std::span<const uint64_t> words() const { return words_; }
  // Checks the chunks, unless that has been done. Throws kCorrupt, naming the file.
  void Verify() const;
  bool verified() const { return verified_; }

 private:
  std::filesystem::path path_;
  uint64_t number_;
  std::unique_ptr<MappedFile> file_;
  uint32_t partition_;
  int64_t window_;
  TimeRange times_ = TimeRange::Empty();
  uint64_t samples_;
  std::span<const uint64_t> words_;
  uint32_t checksum_;
  RunTable runs_;
  mutable std::mutex verifying_;
  mutable std::atomic<bool> verified_ = false;
};

using BlockList = std::vector<std::shared_ptr<const Block>>;

}  // namespace kiln::storage

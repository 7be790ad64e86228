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
#include "storage/block_index.h"
#include "storage/own_series.h"
#include "storage/run_table.h"

namespace kiln::storage {

struct SeriesTimes {
  uint32_t series;
  TimeRange times;
};

// A block's file, mapped, with its index read.
struct OpenedBlock {
  // Throws kCorrupt.
  OpenedBlock(Env& env, std::filesystem::path file_path, uint64_t file_number);

  // The id of each of its series, or nothing if `index` lacks one.
  std::vector<uint32_t> FindSeries(const index::SeriesIndex& index) const;
  std::vector<uint32_t> AddSeries(index::SeriesIndex& index) const;
  // Throws kCorrupt, naming the file.
  void VerifyChunks() const;

  std::filesystem::path path;
  uint64_t number;
  std::shared_ptr<const MappedFile> file;
  BlockIndex stored;
};

// Checks the checksums of a whole file, whatever has been checked before. Throws kCorrupt, naming it.
void CheckBlockBytes(const std::filesystem::path& path, const MappedFile& file);

// An immutable file with the samples of one partition in one window, mapped into memory. Thread-safe.
class Block {
 public:
  // `ids` has one for each series of the file.
  Block(const OpenedBlock& opened, std::span<const uint32_t> ids, const OwnSeries& own);
  // The same file, with its series renumbered or some of them hidden.
  Block(const Block& other, RunTable runs) : contents_(other.contents_), runs_(std::move(runs)) {}

  const std::filesystem::path& path() const { return contents_->path; }
  uint64_t number() const { return contents_->number; }
  uint32_t partition() const { return contents_->partition; }
  int64_t window() const { return contents_->window; }
  // These three count hidden series too.
  TimeRange times() const { return contents_->times; }
  uint64_t samples() const { return contents_->samples; }
  const UserShare& user() const { return contents_->user; }  // Its bytes are of words().
  const MappedFile& file() const { return *contents_->file; }
  const RunTable& runs() const { return runs_; }
  // Those that are deleted, but still in the file.
  size_t hidden_series() const { return contents_->series - runs_.size(); }

  // The chunks. Call Verify before reading them.
  std::span<const uint64_t> words() const { return contents_->words; }
  // Checks the chunks, unless that has been done. Throws kCorrupt, naming the file.
  void Verify() const;
  bool verified() const { return contents_->verified; }
  // Verifies, and logs damage the first time instead of throwing, so that background work can pass the block over.
  bool IsSound() const;
  bool is_known_damaged() const { return contents_->reported; }

 private:
  struct Contents {
    std::filesystem::path path;
    uint64_t number;
    std::shared_ptr<const MappedFile> file;
    uint32_t partition;
    int64_t window;
    uint64_t samples;
    size_t series;
    std::span<const uint64_t> words;
    uint32_t checksum;
    TimeRange times = TimeRange::Empty();
    UserShare user;
    std::mutex verifying;
    std::atomic<bool> verified = false;
    std::atomic<bool> reported = false;
  };

  std::shared_ptr<Contents> contents_;
  RunTable runs_;
};

using BlockList = std::vector<std::shared_ptr<const Block>>;

}  // namespace kiln::storage

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/cold/file.h"
#include "storage/cold/leaving_blocks.h"
#include "storage/cold/reader.h"
#include "storage/sample_merge.h"

namespace kiln::storage {

// What the rewrites of one day's metrics share. It borrows what it is made of.
struct RewriteTools {
  ColdReader& reader;
  const LeavingBlocks& blocks;
  std::span<const Tombstone> tombstones;
  const Interrupt& interrupt;
  uint32_t group_rows;
  bool closes_day;  // No more samples are expected, so all small files are merged.
};

// One metric's part in a change to a cold day. The files that a tombstone touches, and small ones if they are many, are
// replaced. Their samples go to new files, together with those of the blocks that the other files lack.
class MetricRewrite {
 public:
  // Borrows `tools`.
  MetricRewrite(const RewriteTools& tools, std::string metric, std::shared_ptr<const MetricDay> stored);

  bool changes_anything() const { return !inputs_.empty() || !ReplacedKeys().empty(); }
  const std::string& metric() const { return metric_; }
  size_t series() const { return inputs_.size(); }
  size_t new_files() const { return file_ends_.size(); }
  std::vector<std::string> ReplacedKeys() const;
  // The replaced files that are not wholly deleted.
  const std::vector<const ColdFile*>& sources() const { return sources_; }

  // Each new file once. Several threads may write one each.
  void Write(objects::ObjectStore& objects, size_t file, std::string key, uint64_t number);

  // These follow the writes.
  std::vector<std::string> WrittenKeys() const;
  MergeCounts repeats() const { return {.repeated = repeated_, .conflicting = conflicting_}; }
  void ListIn(DayListWriter& list) const;

 private:
  struct Input {
    std::string_view label_key;
    const LeavingBlocks::Series* in_blocks = nullptr;
    std::vector<RunRef> moved;  // From the replaced files.
    std::vector<RunRef> kept;   // In the others, if the blocks have the series too.
    uint64_t rows = 0;
  };

  bool IsSmall(const ColdFile& file) const;
  void ChooseReplaced(bool has_new_samples);
  void GatherInputs(std::span<const LeavingBlocks::Series> in_blocks);
  void DivideIntoFiles();
  void Read(const Input& input, Samples& samples);

  const RewriteTools& tools_;
  std::string metric_;
  std::shared_ptr<const MetricDay> stored_;
  std::vector<bool> replaced_;  // By stored file.
  std::vector<Input> inputs_;   // In the order of the new files.
  std::vector<const ColdFile*> sources_;
  std::vector<uint32_t> file_ends_;
  std::vector<std::optional<ColdFile>> written_;
  std::atomic<uint64_t> repeated_ = 0;
  std::atomic<uint64_t> conflicting_ = 0;
};

}  // namespace kiln::storage

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/scan_input.h"

namespace kiln::storage {

// The runs of one segment by series id, as words that can be copied to a GPU. Immutable.
class RunTable {
 public:
  struct Entry {
    uint32_t series;
    compute::Run run;
  };

  RunTable() = default;
  // No series is listed twice.
  explicit RunTable(std::vector<Entry> entries);

  std::span<const uint64_t> words() const { return words_; }
  // Reads a copy of the words.
  compute::RunLookup LookupIn(const uint64_t* copy) const;
  compute::RunLookup lookup() const { return LookupIn(words_.data()); }
  // Ascending.
  std::vector<uint32_t> Series() const;
  size_t size() const { return ranks_at_ * sizeof(uint64_t) / sizeof(compute::Run); }
  // `series` ascend.
  RunTable Without(std::span<const uint32_t> series) const;
  // `new_ids` is by old id.
  RunTable Renumbered(std::span<const uint32_t> new_ids) const;

 private:
  std::vector<Entry> Entries() const;

  std::vector<uint64_t> words_;  // The runs, then the ranks.
  size_t ranks_at_ = 0;
  uint32_t first_id_ = 0;
  uint32_t ids_ = 0;
};

}  // namespace kiln::storage

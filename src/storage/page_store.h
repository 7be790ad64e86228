#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "codec/page.h"
#include "compute/scan_input.h"
#include "storage/arena.h"

namespace kiln::storage {

// The unsealed samples of one partition that came in order. A series appends to an open page; a full page is packed
// into a chunk at once, and goes back to the pool when no snapshot can hold it. Not thread-safe.
//
// Nothing that a published run points to is ever changed, so readers need no lock.
class PageStore {
 public:
  // What the caller keeps for each run.
  struct OpenPage {
    uint64_t epoch : 56 = 0;  // In which it was taken.
    uint64_t noted_samples : 8 = 0;
  };

  PageStore(gpu::Device* device, size_t expected_words) : arena_(device, expected_words) {}

  // `time_ms` is later than the run's samples. `epoch` counts publications.
  void Append(compute::Run& run, OpenPage& open, uint64_t epoch, int64_t time_ms, double value);
  // Call for each changed run before the mirror is updated. A page that was packed meanwhile never goes to the GPU.
  void NoteAppended(const compute::Run& run, OpenPage& open);
  // Starts loading what Append will touch.
  void Prefetch(const compute::Run& run) const {
    const uint64_t* const page = arena_.words() + run.page;
    __builtin_prefetch(page);
    __builtin_prefetch(page + codec::kPageOffsetsAt + run.page_samples / 2, 1);
    __builtin_prefetch(page + codec::kPageValuesAt + run.page_samples, 1);
  }
  // No snapshot is left from before `epoch` was published.
  void ReusePagesThrough(uint64_t epoch);

  Arena& arena() { return arena_; }
  const Arena& arena() const { return arena_; }

 private:
  struct RetiredPage {
    uint32_t page;
    uint64_t epoch;
  };

  uint32_t TakePage();
  void Pack(compute::Run& run, bool page_was_published, uint64_t epoch);

  Arena arena_;
  std::vector<uint32_t> free_pages_;
  std::deque<RetiredPage> retired_pages_;
  std::vector<uint64_t> payload_;
};

}  // namespace kiln::storage

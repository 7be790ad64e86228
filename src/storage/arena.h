#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "codec/chunk.h"
#include "gpu/device.h"

namespace kiln::storage {

// Keeps an arena's words readable, as they were when it was taken.
struct ArenaView {
  std::shared_ptr<const uint64_t> host;
  gpu::DeviceWords device;  // Null with no GPU, or after it failed.
};

// Words that are handed out front to back, addressed by offset, and mirrored at the same offsets on a GPU. All are
// freed at once. One thread writes; others may read, through a view, the words that it no longer changes.
class Arena {
 public:
  // Borrows `device`, which may be null.
  Arena(gpu::Device* device, size_t expected_words);

  // Aligned for directory entries. Rarely, it moves the words; views keep the old ones.
  uint32_t Allocate(size_t count);
  uint64_t* words() { return words_.get(); }
  const uint64_t* words() const { return words_.get(); }
  uint64_t bytes() const { return used_ * sizeof(uint64_t); }

  // Every change must be noted, to reach the mirror.
  void NoteChange(uint32_t begin, uint32_t count) {
    if (mirror_.words) changes_.push_back({begin, count});
  }

  // These allocate or overwrite, and note the change.
  uint32_t Add(std::span<const uint64_t> payload);
  void SetEntries(uint32_t at, std::span<const codec::Chunk> entries);

  // Sends the changes to the mirror. If the GPU fails, the arena goes on without one, and a later call tries again.
  void UpdateMirror();
  // Call UpdateMirror first.
  ArenaView view() const { return {words_, mirror_.words}; }

 private:
  struct Mirror {
    gpu::DeviceWords words;
    size_t capacity = 0;
    size_t filled = 0;  // The words before this have been copied whole; noted changes keep them up to date.
    bool may_have_successor = true;
  };

  void Grow(size_t capacity);
  void Fill(Mirror& mirror, size_t end);
  void PrepareSuccessor();

  gpu::Device* device_;
  size_t reserved_ = 0;  // Addresses, of which `capacity_` words may be used.
  size_t capacity_ = 0;
  size_t used_ = 0;
  std::shared_ptr<uint64_t> words_;
  Mirror mirror_;
  Mirror successor_;  // A larger mirror, filled a little with each update so that no writer waits for all of it.
  std::vector<gpu::WordRange> changes_;
  uint32_t updates_to_skip_ = 0;
  uint32_t next_pause_updates_ = 0;  // Grows with each failure in a row.
};

}  // namespace kiln::storage

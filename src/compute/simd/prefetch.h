#pragma once

#include <array>
#include <cstdint>

#include "compute/operations.h"
#include "compute/scan_input.h"

namespace kiln::compute {

inline constexpr uint32_t kLineWords = 8;  // Of the caches.

// A series has a few kilobytes in each block: too few for the CPU's own prefetcher, so a walk would wait for one cache
// and TLB miss after another. This fetches them ahead of the scan of one row.
class RowPrefetcher {
 public:
  // Starts the loads of the directories, and of what is needed first. The scan will call Advance `panes` times.
  RowPrefetcher(const ScanView& view, uint32_t row, const WindowCall& call, uint32_t panes);

  // After each pane or window.
  void Advance() { FetchLines(lines_per_pane_); }

 private:
  // What these bring must still be in the cache when the scan gets there.
  static constexpr uint32_t kRunsMax = 128;

  struct Stored {
    const uint64_t* words;
    uint32_t directory;
    uint32_t chunks;
    uint32_t next;  // The words of its payloads that are yet to be streamed.
    uint32_t end;
    bool is_contiguous;  // In a head, the payloads of all series lie mixed.
  };

  void FindRuns(const ScanView& view, uint32_t row, TimeRange extent);
  void AddRun(const uint64_t* words, Run run, Tier tier);

  void FetchLines(uint32_t lines) {
    while (lines > 0 && run_ < count_) {
      Stored& run = runs_[run_];
      uint32_t next = run.next;
      for (; lines > 0 && next < run.end; --lines, next += kLineWords) __builtin_prefetch(run.words + next, 0, 2);
      run.next = next;
      if (next >= run.end) ++run_;
    }
  }

  std::array<Stored, kRunsMax> runs_;
  uint32_t count_ = 0;
  uint32_t run_ = 0;
  uint32_t lines_per_pane_ = 0;
};

// For a row that will soon be scanned: the ends of its head's directory and of its open page.
void PrefetchHead(const ScanView& view, uint32_t row);

}  // namespace kiln::compute

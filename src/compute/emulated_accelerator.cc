#include "compute/emulated_accelerator.h"

#include <array>
#include <cstring>

#include "compute/cuda/grid_backend.h"

namespace kiln::compute {
namespace {

constexpr uint64_t kMemoryBytes = uint64_t{8} << 30;

std::shared_ptr<void> AllocateGarbage(size_t bytes) {
  auto memory = AllocateRam(bytes);
  std::memset(memory.get(), 0x5a, bytes);
  return memory;
}

class LoopGrid {
 public:
  static int Trace(const char* /*name*/) { return 0; }
  static std::shared_ptr<void> Allocate(size_t bytes) { return AllocateGarbage(bytes); }
  static void CopyIn(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
  static std::shared_ptr<const void> CopyOut(const void* from, size_t bytes) { return CopyToRam(from, bytes); }

  template <typename Job>
  static void Map(size_t rows, size_t columns, const Job& job) {
    for (uint32_t row = 0; row < rows; ++row) {
      for (uint32_t column = 0; column < columns; ++column) job(row, column);
    }
  }

  template <typename State>
  static void Scan(const WindowJob<State>& job, size_t blocks) {
    ThreadCounts counts;
    CellTile tile;
    for (uint32_t block = job.first_block; block < job.first_block + blocks; ++block) {
      for (uint32_t thread = 0; thread < kScanThreads; ++thread) job.ScanRow(block, thread, tile, counts);
      for (uint32_t thread = 0; thread < kScanThreads; ++thread) job.FoldSlices(block, thread, tile);
    }
    Report(counts, job.output.status);
  }

  template <typename State>
  static void Scan(const PaneJob<State>& job) {
    ThreadCounts counts;
    Map(job.tiling.blocks(), kScanThreads,
        [&](uint32_t block, uint32_t thread) { job.ScanRow(block, thread, counts); });
    Report(counts, job.status);
  }

  template <typename Cells>
  static void Fold(const FoldJob<Cells>& job) {
    std::array<Accumulator, kBlockThreads> totals;
    for (uint32_t block = 0; block < job.blocks(); ++block) {
      for (uint32_t thread = 0; thread < kBlockThreads; ++thread) totals[thread] = job.FoldRows(block, thread);
      for (uint32_t thread = 0; thread < kBlockThreads; ++thread) job.MergeTeam(block, thread, totals.data());
    }
  }

  template <typename Job>
  static void MapByBlocks(const Job& job, const uint32_t* groups, size_t count, uint32_t steps) {
    Map(count, steps, [&](uint32_t i, uint32_t step) { job.FindAlone(groups[i], step); });
  }

 private:
  static void Report(ThreadCounts counts, GridStatus* status) {
    status->head_samples += counts.head;
    status->hot_samples += counts.hot;
  }
};

class EmulatedAccelerator : public Accelerator, public gpu::Device {
 public:
  gpu::Device& device() override { return *this; }
  std::unique_ptr<Backend> NewBackend(const QueryLimits& limits) override {
    return std::make_unique<GridBackend<LoopGrid>>(limits, kMemoryBytes);
  }

  std::string name() const override { return "an emulated GPU"; }
  uint64_t memory_bytes() const override { return kMemoryBytes; }

  gpu::DeviceWords Allocate(size_t words) override {
    return std::static_pointer_cast<uint64_t>(AllocateGarbage(words * sizeof(uint64_t)));
  }
  std::shared_ptr<void> BorrowPinned(size_t bytes) override { return AllocateGarbage(bytes); }
  void Upload(std::span<const uint64_t> words, uint64_t* destination) override {
    std::ranges::copy(words, destination);
  }
  // A patch may rewrite, unchanged, the half of a word that a query is reading. That is harmless on a GPU but a data
  // race on the host, so only halves that differ are written.
  void Patch(const uint64_t* source, std::span<const gpu::WordRange> ranges, uint64_t* destination) override {
    const auto* const from = reinterpret_cast<const uint32_t*>(source);
    auto* const to = reinterpret_cast<uint32_t*>(destination);
    for (const auto [begin, count] : ranges) {
      for (size_t half = size_t{begin} * 2; half < (size_t{begin} + count) * 2; ++half) {
        if (to[half] != from[half]) to[half] = from[half];
      }
    }
  }
};

}  // namespace

std::shared_ptr<Accelerator> NewEmulatedAccelerator() { return std::make_shared<EmulatedAccelerator>(); }

}  // namespace kiln::compute

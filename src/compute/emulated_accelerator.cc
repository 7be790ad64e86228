#include "compute/emulated_accelerator.h"

#include <array>
#include <atomic>
#include <cstring>

#include "compute/bins/grid_bin_ring.h"
#include "compute/cuda/grid_backend.h"
#include "gpu/health.h"

namespace kiln::compute {
namespace {

std::shared_ptr<void> AllocateGarbage(size_t bytes) {
  auto memory = AllocateRam(bytes);
  std::memset(memory.get(), 0x5a, bytes);
  return memory;
}

// The memory and the faults that storage and all queries share. Thread-safe.
class Card : public std::enable_shared_from_this<Card> {
 public:
  const gpu::Health& health() const { return health_; }
  uint64_t operations() const { return operations_; }
  uint64_t allocated_bytes() const { return allocated_bytes_; }
  void LimitMemory(uint64_t bytes) { bytes_max_ = bytes; }

  void PlantFault(uint64_t spared, GpuFault fault) {
    fault_ = fault;
    faulty_operation_ = operations_ + spared;
  }

  // Begins an operation that does not wait for the device. False if it is to do nothing.
  bool Enqueue() {
    if (operations_++ == faulty_operation_) {
      if (fault_ != GpuFault::kDelayed) Fail("a planted fault", fault_ == GpuFault::kSticky);
      is_dead_ = true;
    }
    if (health_.is_lost()) Fail("the device is lost", /*is_sticky=*/true);
    return !is_dead_;
  }

  // Begins one that does.
  void Wait() {
    if (!Enqueue()) Fail("an earlier operation failed", /*is_sticky=*/true);
  }

  std::shared_ptr<void> Allocate(size_t bytes) {
    if (allocated_bytes_.fetch_add(bytes) + bytes > bytes_max_) {
      allocated_bytes_ -= bytes;
      Fail("out of memory", /*is_sticky=*/false);
    }
    const std::shared_ptr<void> memory = AllocateGarbage(bytes);
    return {memory.get(), [self = shared_from_this(), memory, bytes](void*) { self->allocated_bytes_ -= bytes; }};
  }

 private:
  [[noreturn]] void Fail(std::string_view why, bool is_sticky) {
    const std::string message = "the emulated GPU failed: " + std::string(why);
    health_.NoteFailure(message, is_sticky);
    throw gpu::DeviceError(message);
  }

  gpu::Health health_;
  std::atomic<uint64_t> operations_ = 0;
  std::atomic<uint64_t> faulty_operation_ = UINT64_MAX;
  std::atomic<GpuFault> fault_ = GpuFault::kPassing;
  std::atomic<bool> is_dead_ = false;
  std::atomic<uint64_t> allocated_bytes_ = 0;
  std::atomic<uint64_t> bytes_max_ = UINT64_MAX;
};

class LoopGrid {
 public:
  explicit LoopGrid(std::shared_ptr<Card> card) : card_(std::move(card)) { card_->Enqueue(); }

  static int Trace(const char* /*name*/) { return 0; }

  std::shared_ptr<void> Allocate(size_t bytes) {
    card_->Enqueue();
    return card_->Allocate(bytes);
  }
  void CopyIn(void* to, const void* from, size_t bytes) {
    if (card_->Enqueue()) std::memcpy(to, from, bytes);
  }
  std::shared_ptr<const void> CopyOut(const void* from, size_t bytes) {
    card_->Wait();
    return CopyToRam(from, bytes);
  }

  template <typename Job>
  void Map(size_t rows, size_t columns, const Job& job) {
    if (!card_->Enqueue()) return;
    for (uint32_t row = 0; row < rows; ++row) {
      for (uint32_t column = 0; column < columns; ++column) job(row, column);
    }
  }

  template <typename Cells>
  void Scan(const TileJob<Cells>& job, size_t blocks) {
    if (!card_->Enqueue()) return;
    ThreadCounts counts;
    TileLine tile[Cells::kStepsMax];
    for (uint32_t block = job.first_block; block < job.first_block + blocks; ++block) {
      for (uint32_t thread = 0; thread < kScanThreads; ++thread) job.FillColumn(block, thread, tile, counts);
      for (uint32_t thread = 0; thread < kScanThreads; ++thread) job.FoldSlices(block, thread, tile);
    }
    Report(counts, job.output.status);
  }

  template <typename State>
  void Scan(const PaneJob<State>& job, size_t blocks) {
    ThreadCounts counts;
    Map(blocks, kScanThreads, [&](uint32_t block, uint32_t thread) { job.ScanRow(block, thread, counts); });
    Report(counts, job.status);
  }

  template <typename Cells>
  void Fold(const FoldJob<Cells>& job) {
    if (!card_->Enqueue()) return;
    std::array<Accumulator, kBlockThreads> totals;
    for (uint32_t block = 0; block < job.blocks(); ++block) {
      for (uint32_t thread = 0; thread < kBlockThreads; ++thread) totals[thread] = job.FoldRows(block, thread);
      for (uint32_t thread = 0; thread < kBlockThreads; ++thread) job.MergeTeam(block, thread, totals.data());
    }
  }

  template <typename Job>
  void MapByBlocks(const Job& job, const uint32_t* groups, size_t count, uint32_t steps) {
    Map(count, steps, [&](uint32_t i, uint32_t step) { job.FindAlone(groups[i], step); });
  }

  void AddToBins(const BinJob<EventColumns>& job) {
    if (!job.FitsTable()) return Map(job.count, 1, [&](uint32_t i, uint32_t /*column*/) { job.AddToRing(i); });
    if (!card_->Enqueue()) return;
    const uint32_t blocks = std::min(CeilDiv(job.count, kBinEventsPerBlockMin), 3U);
    const std::shared_ptr<void> memory = AllocateGarbage(job.entries() * BinTable::kEntryBytes);
    const BinTable table(static_cast<double*>(memory.get()), job.entries());
    for (uint32_t block = 0; block < blocks; ++block) {
      for (uint32_t thread = 0; thread < kBinThreads; ++thread) job.ClearTable(thread, table);
      for (uint32_t thread = 0; thread < kBinThreads; ++thread) job.AddToTable(block, blocks, thread, table);
      for (uint32_t thread = 0; thread < kBinThreads; ++thread) job.MergeTable(thread, table);
    }
  }
  void Wait() { card_->Wait(); }

 private:
  static void Report(ThreadCounts counts, GridStatus* status) {
    status->head_samples += counts.head;
    status->hot_samples += counts.hot;
  }

  std::shared_ptr<Card> card_;
};

class LoopAccelerator : public EmulatedAccelerator, public gpu::Device {
 public:
  LoopAccelerator(uint64_t memory_bytes, int number) : memory_bytes_(memory_bytes), number_(number) {
    card_->LimitMemory(memory_bytes);
  }

  uint64_t operations() const override { return card_->operations(); }
  void PlantFault(uint64_t spared, GpuFault fault) override { card_->PlantFault(spared, fault); }
  void LimitMemory(uint64_t bytes) override { card_->LimitMemory(bytes); }
  uint64_t allocated_bytes() const override { return card_->allocated_bytes(); }

  gpu::Device& device() override { return *this; }
  int card() const override { return number_; }
  std::unique_ptr<ShardBackend> NewBackend(const QueryLimits& limits) override {
    return std::make_unique<GridBackend<LoopGrid>>(limits, memory_bytes_, card_);
  }
  std::unique_ptr<BinRing> NewBinRing(uint32_t slots) override {
    return std::make_unique<GridBinRing<LoopGrid>>(*this, slots, card_);
  }

  std::string name() const override { return "an emulated GPU"; }
  uint64_t memory_bytes() const override { return memory_bytes_; }
  bool is_lost() const override { return card_->health().is_lost(); }
  uint64_t failures() const override { return card_->health().failures(); }

  gpu::DeviceWords Allocate(size_t words) override {
    card_->Wait();
    return std::static_pointer_cast<uint64_t>(card_->Allocate(words * sizeof(uint64_t)));
  }
  std::shared_ptr<void> BorrowPinned(size_t bytes) override { return AllocateGarbage(bytes); }
  void Upload(std::span<const uint64_t> words, uint64_t* destination) override {
    card_->Wait();
    std::ranges::copy(words, destination);
  }
  // A patch may rewrite, unchanged, the half of a word that a query is reading. That is harmless on a GPU but a data
  // race on the host, so only halves that differ are written.
  void Patch(const uint64_t* source, std::span<const gpu::WordRange> ranges, uint64_t* destination) override {
    if (!card_->Enqueue()) return;
    const auto* const from = reinterpret_cast<const uint32_t*>(source);
    auto* const to = reinterpret_cast<uint32_t*>(destination);
    for (const auto [begin, count] : ranges) {
      for (size_t half = size_t{begin} * 2; half < (size_t{begin} + count) * 2; ++half) {
        if (to[half] != from[half]) to[half] = from[half];
      }
    }
  }

 private:
  uint64_t memory_bytes_;
  int number_;
  std::shared_ptr<Card> card_ = std::make_shared<Card>();
};

}  // namespace

std::shared_ptr<EmulatedAccelerator> NewEmulatedAccelerator(uint64_t memory_bytes, int card) {
  return std::make_shared<LoopAccelerator>(memory_bytes, card);
}

}  // namespace kiln::compute

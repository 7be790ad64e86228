#include "compute/cuda/cuda_backend.h"

#include <nvtx3/nvtx3.hpp>

#include "compute/bins/bin_kernels.cuh"
#include "compute/bins/grid_bin_ring.h"
#include "compute/cuda/grid_backend.h"
#include "compute/cuda/kernels.cuh"
#include "gpu/cuda_device.h"

namespace kiln::compute {
namespace {

class CudaGrid {
 public:
  explicit CudaGrid(gpu::CudaDevice& device) : stream_(device.OpenStream()) {}

  static nvtx3::scoped_range Trace(const char* name) { return nvtx3::scoped_range{name}; }

  std::shared_ptr<void> Allocate(size_t bytes) { return stream_->Allocate(bytes); }
  void CopyIn(void* to, const void* from, size_t bytes) { stream_->CopyIn(to, from, bytes); }
  std::shared_ptr<const void> CopyOut(const void* from, size_t bytes) { return stream_->CopyOut(from, bytes); }

  template <typename Job>
  void Map(size_t rows, size_t columns, const Job& job) {
    Launch(MapKernel<Job>, CeilDiv<size_t>(rows * columns, kBlockThreads), kBlockThreads, rows * columns, columns, job);
  }

  template <typename State>
  void Scan(const TileJob<ScannedCells<State>>& job, size_t blocks) {
    const auto kernel = TileKernel<ScannedCells<State>>;
    stream_->Use();
    // A scan streams through L1, which shares its memory with this. Left alone, CUDA sets aside twice what is needed.
    KILN_CUDA_CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, kScanSharedPercent));
    Launch(kernel, blocks, kScanThreads, job);
  }

  void Scan(const TileJob<SweptCells>& job, size_t blocks) {
    Launch(TileKernel<SweptCells>, blocks, kScanThreads, job);
  }

  template <typename State>
  void Scan(const PaneJob<State>& job, size_t blocks) {
    Launch(PaneKernel<State>, blocks, kScanThreads, job);
  }

  template <typename Cells>
  void Fold(const FoldJob<Cells>& job) {
    Launch(FoldKernel<Cells>, job.blocks(), kBlockThreads, job);
  }

  void AddToBins(const BinJob<EventColumns>& job) {
    job.FitsTable() ? LaunchInTables(job, stream_->Use()) : LaunchInRing(job, stream_->Use());
  }
  void Wait() { stream_->Wait(); }

  void MapByBlocks(const QuantileJob& job, const uint32_t* groups, size_t count, uint32_t steps) {
    Launch(QuantileKernel, count * steps, kBlockThreads, job, groups, steps);
  }

  void MapByBlocks(const CutoffJob& job, const uint32_t* groups, size_t count, uint32_t steps) {
    // Blocks that are too few to fill the card are as large as can be.
    Launch(CutoffKernel, count * steps, count * steps < kFewBlocks ? kBlockThreadsMax : kBlockThreads, job, groups,
           steps);
  }

 private:
  static constexpr size_t kFewBlocks = 128;
  // A card starts all blocks of a launch before any of the next, so small ones go ahead. Writes are more urgent still.
  static constexpr size_t kSmallLaunchBlocksMax = 8 << 10;
  static constexpr int kSmallLaunchPriority = -1;

  template <typename Kernel, typename... Arguments>
  void Launch(Kernel kernel, size_t blocks, uint32_t threads, const Arguments&... arguments) {
    if (blocks == 0) return;  // An empty grid is a launch error.
    KILN_CHECK(blocks <= INT32_MAX);
    cudaLaunchAttribute priority = {cudaLaunchAttributePriority};
    priority.val.priority = blocks <= kSmallLaunchBlocksMax ? kSmallLaunchPriority : 0;
    const cudaLaunchConfig_t config = {static_cast<uint32_t>(blocks), threads, 0, stream_->Use(), &priority, 1};
    KILN_CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  std::unique_ptr<gpu::QueryStream> stream_;
};

class CudaAccelerator : public Accelerator {
 public:
  explicit CudaAccelerator(int card) : card_(card) {}

  gpu::Device& device() override { return *device_; }
  int card() const override { return card_; }

  std::unique_ptr<ShardBackend> NewBackend(const QueryLimits& limits) override {
    return std::make_unique<GridBackend<CudaGrid>>(limits, device_->memory_bytes(), *device_);
  }
  std::unique_ptr<BinRing> NewBinRing(uint32_t slots) override {
    return std::make_unique<GridBinRing<CudaGrid>>(*device_, slots, *device_);
  }

 private:
  int card_;
  std::shared_ptr<gpu::CudaDevice> device_ = gpu::CudaDevice::Open(card_);
};

}  // namespace

std::shared_ptr<Accelerator> NewCudaAccelerator(int card) { return std::make_shared<CudaAccelerator>(card); }

}  // namespace kiln::compute

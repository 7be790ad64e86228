#include "gpu/cuda_device.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <nvtx3/nvtx3.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "gpu/cuda_handles.h"
#include "gpu/find_gpus.h"
#include "gpu/health.h"
#include "gpu/patcher.h"
#include "gpu/pinned_cache.h"
#include "tuning/stages.h"

namespace kiln::gpu {
namespace {

using tuning::Stage;
using tuning::StageTimer;

constexpr int kComputeCapabilityMin = 8;
// To tell a copy's time from the kernels' takes a wait of its own, which a shorter copy is not worth.
constexpr size_t kTimedCopyBytesMin = 256 << 10;
constexpr size_t kStagedBytesMin = 64 << 10;
constexpr size_t kStagedBytesMax = 4 << 20;
constexpr size_t kStagedCopiesMax = 8;
// Spinning sees the end of a lone query soonest. On a crowded card it would only take the cores from other work.
constexpr int kSpinningWaitersMax = 1;

constexpr int kGpusMax = 256;

thread_local int gpu_in_use = 0;

// A process has one CUDA context on a GPU, however often it opens it. Never destroyed: handles may be released at exit.
Health& ContextHealth(int ordinal) {
  static auto* const health = new Health[kGpusMax];
  return health[ordinal];
}

cudaError_t SwitchTo(int ordinal) {
  gpu_in_use = ordinal;
  int current = 0;
  return cudaGetDevice(&current) == cudaSuccess && current == ordinal ? cudaSuccess : cudaSetDevice(ordinal);
}

cudaDeviceProp FindAndUse(int ordinal) {
  const cudaDeviceProp properties = FindGpu(ordinal);
  UseGpu(ordinal);
  return properties;
}

// Whether `result` has broken the context for good. The first are errors of which CUDA's manual says so; any other is
// judged by whether a harmless call still works.
bool IsSticky(cudaError_t result) {
  switch (result) {
    case cudaErrorAssert:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
      return true;
    case cudaErrorMemoryAllocation:
      return false;
    default:
      const cudaError_t probe = cudaStreamQuery(cudaStreamLegacy);
      return probe != cudaSuccess && probe != cudaErrorNotReady;
  }
}

std::string Describe(cudaError_t result, std::string_view call, int ordinal) {
  return "CUDA failed in " + std::string(call.substr(0, call.find('('))) + " on GPU " + std::to_string(ordinal) + ": " +
         cudaGetErrorString(result);
}

class OpenedDevice : public CudaDevice, public std::enable_shared_from_this<OpenedDevice> {
 public:
  explicit OpenedDevice(int ordinal) : ordinal_(ordinal) {}
  ~OpenedDevice() override { TryUseGpu(ordinal_); }

  std::string name() const override { return properties_.name; }
  uint64_t memory_bytes() const override { return properties_.totalGlobalMem; }
  bool is_lost() const override { return ContextHealth(ordinal_).is_lost(); }
  uint64_t failures() const override { return ContextHealth(ordinal_).failures(); }

  DeviceWords Allocate(size_t words) override {
    UseGpu(ordinal_);
    void* memory = nullptr;
    KILN_CUDA_CHECK(cudaMallocFromPoolAsync(&memory, words * sizeof(uint64_t), stored_pool_.get(), allocating_.get()));
    DeviceWords owner(static_cast<uint64_t*>(memory), [self = shared_from_this()](uint64_t* freed) {
      TryUseGpu(self->ordinal_);
      KILN_CUDA_NOTE(cudaFreeAsync(freed, self->patcher_.stream()));
    });
    KILN_CUDA_CHECK(cudaStreamSynchronize(allocating_.get()));
    return owner;
  }

  std::shared_ptr<void> BorrowPinned(size_t bytes) override { return is_lost() ? nullptr : pinned_->Borrow(bytes); }

  void Upload(std::span<const uint64_t> words, uint64_t* destination) override {
    const nvtx3::scoped_range trace{"upload block"};
    const StageTimer timer(Stage::kPcie, words.size_bytes());
    UseGpu(ordinal_);
    KILN_CUDA_CHECK(
        cudaMemcpyAsync(destination, words.data(), words.size_bytes(), cudaMemcpyHostToDevice, uploading_.get()));
    KILN_CUDA_CHECK(cudaStreamSynchronize(uploading_.get()));
  }

  void Patch(const uint64_t* source, std::span<const WordRange> ranges, uint64_t* destination) override {
    UseGpu(ordinal_);
    patcher_.Patch(source, ranges, destination);
  }

  std::unique_ptr<QueryStream> OpenStream() override {
    UseGpu(ordinal_);
    auto stream = std::make_unique<BorrowedStream>(shared_from_this());
    patcher_.OrderBefore(stream->get());
    return stream;
  }

 private:
  class BorrowedStream : public QueryStream {
   public:
    explicit BorrowedStream(std::shared_ptr<OpenedDevice> device) : device_(std::move(device)) {
      const std::lock_guard lock(device_->idle_mutex_);
      if (device_->idle_streams_.empty()) device_->idle_streams_.push_back(NewStream());
      stream_ = std::move(device_->idle_streams_.back());
      device_->idle_streams_.pop_back();
    }

    ~BorrowedStream() override {
      TryUseGpu(device_->ordinal_);
      if (!KILN_CUDA_NOTE(cudaStreamSynchronize(get()))) return;
      const std::lock_guard lock(device_->idle_mutex_);
      device_->idle_streams_.push_back(std::move(stream_));
    }

    cudaStream_t get() const { return stream_.get(); }

    cudaStream_t Use() const final {
      UseGpu(device_->ordinal_);
      return get();
    }

    std::shared_ptr<void> Allocate(size_t bytes) override {
      void* memory = nullptr;
      KILN_CUDA_CHECK(cudaMallocFromPoolAsync(&memory, bytes, device_->query_pool_.get(), Use()));
      return {memory, [ordinal = device_->ordinal_, stream = get()](void* freed) {
                TryUseGpu(ordinal);
                KILN_CUDA_NOTE(cudaFreeAsync(freed, stream));
              }};
    }

    void CopyIn(void* to, const void* from, size_t bytes) override {
      const StageTimer timer(Stage::kPcie, bytes);
      Use();
      KILN_CUDA_CHECK(cudaMemcpyAsync(to, Staged(from, bytes), bytes, cudaMemcpyHostToDevice, get()));
      if (bytes < kTimedCopyBytesMin) return;
      if (!copied_in_) copied_in_ = NewEvent();
      KILN_CUDA_CHECK(cudaEventRecord(copied_in_.get(), get()));
      is_copying_in_ = true;
    }

    void Wait() override {
      Use();
      const bool sleeps = device_->waiters_++ >= kSpinningWaitersMax;
      const absl::Cleanup leave = [this] { --device_->waiters_; };
      if (std::exchange(is_copying_in_, false) && !sleeps) {
        const StageTimer timer(Stage::kPcie);
        KILN_CUDA_CHECK(cudaEventSynchronize(copied_in_.get()));
      }
      const StageTimer timer(Stage::kKernel);
      if (sleeps) {
        if (!finished_) finished_ = NewEvent(/*sleeps=*/true);
        KILN_CUDA_CHECK(cudaEventRecord(finished_.get(), get()));
        KILN_CUDA_CHECK(cudaEventSynchronize(finished_.get()));
      }
      KILN_CUDA_CHECK(cudaStreamSynchronize(get()));
      staged_.clear();
    }

    std::shared_ptr<const void> CopyOut(const void* from, size_t bytes) override {
      std::shared_ptr<void> copy = device_->pinned_->Borrow(bytes);
      if (!copy) copy = std::make_unique_for_overwrite<std::byte[]>(bytes);
      if (bytes < kTimedCopyBytesMin) {
        KILN_CUDA_CHECK(cudaMemcpyAsync(copy.get(), from, bytes, cudaMemcpyDeviceToHost, Use()));
        Wait();
        tuning::CountStage(Stage::kPcie, {.bytes = bytes});
      } else {
        Wait();
        const StageTimer timer(Stage::kPcie, bytes);
        KILN_CUDA_CHECK(cudaMemcpyAsync(copy.get(), from, bytes, cudaMemcpyDeviceToHost, get()));
        KILN_CUDA_CHECK(cudaStreamSynchronize(get()));
      }
      return copy;
    }

   private:
    // Given much pageable memory, CUDA spins until the stream's earlier work is over. So this gives a pinned copy,
    // where that is worth making and can be had.
    const void* Staged(const void* from, size_t bytes) {
      if (bytes < kStagedBytesMin || bytes > kStagedBytesMax || staged_.size() == kStagedCopiesMax) return from;
      cudaPointerAttributes attributes = {};
      KILN_CUDA_CHECK(cudaPointerGetAttributes(&attributes, from));
      if (attributes.type != cudaMemoryTypeUnregistered) return from;
      std::shared_ptr<void> copy = device_->pinned_->Borrow(bytes);
      return copy ? std::memcpy(staged_.emplace_back(std::move(copy)).get(), from, bytes) : from;
    }

    std::shared_ptr<OpenedDevice> device_;
    Stream stream_;
    Event copied_in_;  // After the last long copy to the device.
    bool is_copying_in_ = false;
    Event finished_;
    std::vector<std::shared_ptr<void>> staged_;  // Until the next wait.
  };

  int ordinal_;
  cudaDeviceProp properties_ = FindAndUse(ordinal_);
  MemoryPool stored_pool_ = NewMemoryPool(ordinal_, 0);
  MemoryPool query_pool_ = NewMemoryPool(ordinal_, properties_.totalGlobalMem / 16);
  Stream allocating_ = NewStream();
  Stream uploading_ = NewStream();
  Patcher patcher_;
  std::shared_ptr<PinnedCache> pinned_ = std::make_shared<PinnedCache>(ordinal_);
  std::atomic<int> waiters_ = 0;
  std::mutex idle_mutex_;
  std::vector<Stream> idle_streams_;
};

}  // namespace

bool NoteCuda(cudaError_t result, const char* call) noexcept {
  if (result == cudaSuccess) return true;
  if (result != cudaErrorCudartUnloading) {
    ContextHealth(gpu_in_use).NoteFailure(Describe(result, call, gpu_in_use), IsSticky(result));
  }
  cudaGetLastError();  // Clears it, so that it is not blamed on this thread's next launch.
  return false;
}

void CheckCuda(cudaError_t result, const char* call) {
  if (!NoteCuda(result, call)) throw DeviceError(Describe(result, call, gpu_in_use));
}

void UseGpu(int ordinal) { CheckCuda(SwitchTo(ordinal), "cudaSetDevice"); }

void TryUseGpu(int ordinal) noexcept { NoteCuda(SwitchTo(ordinal), "cudaSetDevice"); }

int CountGpus() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaErrorInsufficientDriver) {
    throw Error(ErrorKind::kUnavailable, "found no NVIDIA driver, or one too old for CUDA 12");
  }
  if (result == cudaErrorNoDevice) throw Error(ErrorKind::kUnavailable, "the NVIDIA driver shows no GPU");
  if (result != cudaSuccess) {
    throw Error(ErrorKind::kUnavailable,
                std::string("CUDA failed in looking for a GPU: ") + cudaGetErrorString(result));
  }
  return std::min(count, kGpusMax);
}

cudaDeviceProp FindGpu(int ordinal) {
  if (const int count = CountGpus(); ordinal < 0 || ordinal >= count) {
    throw Error(ErrorKind::kUnavailable, "there is no GPU " + std::to_string(ordinal) + ": CUDA shows " +
                                             std::to_string(count) + ", counted from 0");
  }
  cudaDeviceProp properties = {};
  if (const cudaError_t result = cudaGetDeviceProperties(&properties, ordinal); result != cudaSuccess) {
    cudaGetLastError();
    throw DeviceError(Describe(result, "cudaGetDeviceProperties", ordinal));
  }
  if (properties.major < kComputeCapabilityMin) {
    throw Error(ErrorKind::kUnavailable, std::string(properties.name) + " is older than compute capability 8.0 (A100)");
  }
  return properties;
}

std::shared_ptr<CudaDevice> CudaDevice::Open(int ordinal) { return std::make_shared<OpenedDevice>(ordinal); }

}  // namespace kiln::gpu

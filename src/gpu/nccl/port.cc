#include "gpu/nccl/port.h"

#include "gpu/cuda_handles.h"

namespace kiln::gpu {
namespace {

class CudaPort : public Port {
 public:
  CudaPort(int ordinal, size_t bytes) : ordinal_(ordinal), bytes_(bytes) {}
  ~CudaPort() override { TryUseGpu(ordinal_); }

  std::span<std::byte> buffer() const override { return {static_cast<std::byte*>(memory_.get()), bytes_}; }

  void* Use() const override {
    UseGpu(ordinal_);
    return stream_.get();
  }

  bool IsIdle() const override {
    Use();
    const cudaError_t result = cudaStreamQuery(stream_.get());
    if (result != cudaErrorNotReady) CheckCuda(result, "cudaStreamQuery");
    return result == cudaSuccess;
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    Use();
    KILN_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()));
    KILN_CUDA_CHECK(cudaStreamSynchronize(stream_.get()));
  }

 private:
  int ordinal_;
  size_t bytes_;
  DeviceMemory memory_ = NewDeviceMemory(bytes_);  // Another card cannot reach the memory of a pool.
  Stream stream_ = NewStream(/*urgent=*/true);
};

}  // namespace

std::unique_ptr<Port> OpenCudaPort(int ordinal, size_t buffer_bytes) {
  UseGpu(ordinal);
  return std::make_unique<CudaPort>(ordinal, buffer_bytes);
}

}  // namespace kiln::gpu

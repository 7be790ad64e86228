#include "probe/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "base/host_device.h"
#include "base/time.h"
#include "gpu/cuda_handles.h"
#include "gpu/timing.h"

namespace kiln::probe {
namespace {

constexpr int kWarpThreads = 32;
constexpr int kBlockThreads = 256;
constexpr int kBlocksPerMultiprocessor = 24;  // Whole waves, however many of them fit at once.
constexpr size_t kTimedRuns = 25;

// What a kernel must compute, and where it counts the threads that did. A kernel that does nothing fails too.
struct Exam {
  const float* expected;
  unsigned long long* passed;
};

__device__ void HandIn(const Exam& exam, bool is_right) {
  const int passed = __syncthreads_count(is_right);
  if (threadIdx.x == 0) atomicAdd(exam.passed, passed);
}

double MeasureFlops(void (*kernel)(Exam), const std::vector<float>& expected, double flops_per_thread,
                    const std::string& unit) {
  int device = 0;
  int multiprocessors = 0;
  KILN_CUDA_CHECK(cudaGetDevice(&device));
  KILN_CUDA_CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  const unsigned blocks = multiprocessors * kBlocksPerMultiprocessor;
  const unsigned long long threads = blocks * kBlockThreads;

  const gpu::Stream stream = gpu::NewStream();
  const size_t bytes = expected.size() * sizeof(float);
  const gpu::DeviceMemory answers = gpu::NewDeviceMemory(bytes);
  const gpu::DeviceMemory tally = gpu::NewDeviceMemory(sizeof(threads));
  KILN_CUDA_CHECK(cudaMemcpyAsync(answers.get(), expected.data(), bytes, cudaMemcpyHostToDevice, stream.get()));
  KILN_CUDA_CHECK(cudaMemsetAsync(tally.get(), 0, sizeof(threads), stream.get()));
  const Exam exam = {static_cast<const float*>(answers.get()), static_cast<unsigned long long*>(tally.get())};

  unsigned long long examined = 0;
  const double seconds = gpu::MedianSeconds(stream.get(), kTimedRuns, [&] {
    kernel<<<blocks, kBlockThreads, 0, stream.get()>>>(exam);
    examined += threads;
  });
  unsigned long long passed = 0;
  KILN_CUDA_CHECK(cudaMemcpy(&passed, tally.get(), sizeof(passed), cudaMemcpyDeviceToHost));
  if (passed != examined) {
    throw gpu::DeviceError("the GPU's " + unit + " computed wrong results in " + std::to_string(examined - passed) +
                           " of " + std::to_string(examined) + " threads");
  }
  return flops_per_thread * threads / seconds;
}

constexpr int kChains = 8;  // Independent of each other, to hide the latency of an instruction.
constexpr int kChainSteps = 1 << 15;

// The factor is so near to -1 that a wrong bit in any step still shows at the end.
KILN_HOST_DEVICE float RunChains(int lane) {
  float chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = 1 + static_cast<float>(lane * kChains + i) / 257;
  const float term = static_cast<float>(lane + 1) / 61;
#ifdef __CUDA_ARCH__
#pragma unroll 64
#endif
  for (int step = 0; step < kChainSteps; ++step) {
    for (float& chain : chains) chain = fmaf(chain, -0.99999F, term);
  }
  float sum = 0;
  for (const float chain : chains) sum += chain;
  return sum;
}

__global__ void __launch_bounds__(kBlockThreads) Fp32Kernel(Exam exam) {
  const int lane = threadIdx.x % kWarpThreads;
  HandIn(exam, RunChains(lane) == exam.expected[lane]);
}

// Each four warps add the product of A (rows × depth) and B (depth × columns) to their sums again and again. Both
// instructions spread A and the sums over the threads alike: a warp has 16 rows, in tiles of 8 columns.
constexpr int kRows = 64;
constexpr int kColumns = 128;
constexpr int kDepth = 16;
constexpr int kTiles = kColumns / 8;
constexpr int kGroupThreads = 4 * kWarpThreads;
constexpr int kProducts = 1 << 13;
constexpr int kOperandMax = 7;
static_assert(kProducts * kDepth * kOperandMax * kOperandMax < 1 << 23, "the sums must be exact in a float");

// Lines 0 to 63 are the rows of A, and the next are the columns of B.
KILN_HOST_DEVICE int Operand(int line, int k) {
  uint32_t bits = static_cast<uint32_t>(line * kDepth + k + 1) * 0x9e3779b1;
  bits = (bits ^ (bits >> 15)) * 0x85ebca77;
  return static_cast<int>((bits >> 16) % (2 * kOperandMax + 1)) - kOperandMax;
}

// Two neighbours as bfloat16, which is the upper half of a float.
__device__ uint32_t OperandPair(int line, int k) {
  const auto bits = [&](int at) { return __float_as_uint(static_cast<float>(Operand(line, at))); };
  return (bits(k) >> 16) | bits(k + 1);
}

// One thread's part of A and of the sums.
struct Fragment {
  __device__ Fragment() {
    for (int i = 0; i < 4; ++i) a[i] = OperandPair(row + i % 2 * 8, pair + i / 2 * 8);
  }

  __device__ bool Equals(const float* expected) const {
    bool is_equal = true;
#pragma unroll
    for (int i = 0; i < kTiles * 4; ++i) {
      is_equal &= sums[i / 4][i % 4] == expected[(row + i % 4 / 2 * 8) * kColumns + i / 4 * 8 + pair + i % 2];
    }
    return is_equal;
  }

  int quad = threadIdx.x % kWarpThreads / 4;
  int row = threadIdx.x % kGroupThreads / kWarpThreads * 16 + quad;
  int pair = threadIdx.x % 4 * 2;
  uint32_t a[4];
  float sums[kTiles][4] = {};
};

#define KILN_TILE(i) "+f"(own.sums[i][0]), "+f"(own.sums[i][1]), "+f"(own.sums[i][2]), "+f"(own.sums[i][3])
#define KILN_FOUR_TILES(i) KILN_TILE(i), KILN_TILE(i + 1), KILN_TILE(i + 2), KILN_TILE(i + 3)
#define KILN_ALL_TILES KILN_FOUR_TILES(0), KILN_FOUR_TILES(4), KILN_FOUR_TILES(8), KILN_FOUR_TILES(12)

__global__ void __launch_bounds__(kBlockThreads, 2) MmaKernel(Exam exam) {
  Fragment own;
  uint32_t b[kTiles][2];
#pragma unroll
  for (int i = 0; i < kTiles * 2; ++i)
    b[i / 2][i % 2] = OperandPair(kRows + i / 2 * 8 + own.quad, own.pair + i % 2 * 8);
#pragma unroll 4
  for (int product = 0; product < kProducts; ++product) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : KILN_TILE(tile)
          : "r"(own.a[0]), "r"(own.a[1]), "r"(own.a[2]), "r"(own.a[3]), "r"(b[tile][0]), "r"(b[tile][1]));
    }
  }
  HandIn(exam, own.Equals(exam.expected));
}

constexpr size_t kSharedOperandBytes = kColumns * kDepth * 2;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// wgmma reads B from shared memory, in cores of 8 columns with 16 bytes of depth each.
constexpr uint64_t kBytesToDeeperCore = 128;
constexpr uint64_t kBytesToNextColumns = 256;
constexpr int kProductsInFlight = 16;

__device__ void StartProduct(Fragment& own, uint64_t b_descriptor) {
  asm volatile(
      "{ .reg .pred adds; setp.eq.b32 adds, 0, 0;"
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, "
      "%23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, "
      "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
      "{%64, %65, %66, %67}, %68, adds, 1, 1, 0; }"
      : KILN_ALL_TILES
      : "r"(own.a[0]), "r"(own.a[1]), "r"(own.a[2]), "r"(own.a[3]), "l"(b_descriptor));
}
#endif

// Empty but for sm_90a.
__global__ void __launch_bounds__(kBlockThreads, 2) WgmmaKernel([[maybe_unused]] Exam exam) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ __align__(128) uint32_t b[kSharedOperandBytes / 4];
  for (int i = threadIdx.x; i < kColumns * kDepth / 2; i += kBlockThreads) {
    const int column = i * 2 / kDepth;
    const int k = i * 2 % kDepth;
    const int byte = column / 8 * kBytesToNextColumns + k / 8 * kBytesToDeeperCore + column % 8 * 16 + k % 8 * 2;
    b[byte / 4] = OperandPair(kRows + column, k);
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  // The address and both strides, in units of 16 bytes. The upper bits, 0, mean no swizzle.
  const uint64_t b_descriptor =
      (__cvta_generic_to_shared(b) & 0x3ffff) / 16 | (kBytesToDeeperCore / 16) << 16 | (kBytesToNextColumns / 16) << 32;

  Fragment own;
#pragma unroll 1
  for (int product = 0; product < kProducts; product += kProductsInFlight) {
    asm volatile("wgmma.fence.sync.aligned;" : KILN_ALL_TILES::"memory");
#pragma unroll
    for (int i = 0; i < kProductsInFlight; ++i) StartProduct(own, b_descriptor);
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : KILN_ALL_TILES::"memory");
  }
  HandIn(exam, own.Equals(exam.expected));
#endif
}

#undef KILN_ALL_TILES
#undef KILN_FOUR_TILES
#undef KILN_TILE

__global__ void EmptyKernel() {}

}  // namespace

double MeasureFp32Flops() {
  std::vector<float> expected(kWarpThreads);
  for (int lane = 0; lane < kWarpThreads; ++lane) expected[lane] = RunChains(lane);
  return MeasureFlops(Fp32Kernel, expected, 2.0 * kChains * kChainSteps, "FP32 units");
}

// The kernel's shared memory tells which build of it the driver has loaded.
TensorInstruction BestTensorInstruction() {
  cudaFuncAttributes loaded = {};
  KILN_CUDA_CHECK(cudaFuncGetAttributes(&loaded, WgmmaKernel));
  return loaded.sharedSizeBytes >= kSharedOperandBytes ? TensorInstruction::kWgmma : TensorInstruction::kMma;
}

double MeasureTensorFlops(TensorInstruction instruction) {
  std::vector<float> expected(kRows * kColumns);
  for (int cell = 0; cell < kRows * kColumns; ++cell) {
    int product = 0;
    for (int k = 0; k < kDepth; ++k) product += Operand(cell / kColumns, k) * Operand(kRows + cell % kColumns, k);
    expected[cell] = static_cast<float>(product * kProducts);
  }
  return MeasureFlops(instruction == TensorInstruction::kWgmma ? WgmmaKernel : MmaKernel, expected,
                      2.0 * kRows * kColumns * kDepth * kProducts / kGroupThreads, "tensor cores");
}

double MeasureLaunchSeconds() {
  const gpu::Stream stream = gpu::NewStream();
  std::vector<double> seconds(2001);
  for (double& taken : seconds) {
    const Stopwatch stopwatch;
    EmptyKernel<<<1, 1, 0, stream.get()>>>();
    KILN_CUDA_CHECK(cudaStreamSynchronize(stream.get()));
    taken = stopwatch.Seconds();
    KILN_CUDA_CHECK(cudaGetLastError());
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[seconds.size() / 2];
}

}  // namespace kiln::probe

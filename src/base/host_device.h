#pragma once

// Marks code that the CUDA kernels and the CPU share.
#ifdef __CUDACC__
#define KILN_HOST_DEVICE __host__ __device__
#else
#define KILN_HOST_DEVICE
#endif

// Loops whose trip count is small and varies between threads only grow in code and registers when nvcc unrolls them.
#ifdef __CUDA_ARCH__
#define KILN_NO_UNROLL _Pragma("unroll 1")
#else
#define KILN_NO_UNROLL
#endif

// For a short loop over an array, which then stays in registers.
#ifdef __CUDA_ARCH__
#define KILN_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define KILN_UNROLL
#else
#define KILN_UNROLL _Pragma("GCC unroll 8")
#endif

// Lets nvcc use plain global loads through a pointer that it read from memory.
#ifdef __CUDA_ARCH__
#define KILN_ASSUME_IN_HBM(pointer) __builtin_assume(__isGlobal(pointer))
#else
#define KILN_ASSUME_IN_HBM(pointer)
#endif

namespace kiln {

template <typename T>
KILN_HOST_DEVICE constexpr T CeilDiv(T dividend, T divisor) {
  return (dividend + divisor - 1) / divisor;
}

// Rounds toward minus infinity. `divisor` is positive.
template <typename T>
KILN_HOST_DEVICE constexpr T FloorDiv(T dividend, T divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

}  // namespace kiln

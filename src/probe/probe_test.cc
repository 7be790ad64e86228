#include "probe/probe.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "base/error.h"
#include "gpu/cuda_device.h"
#include "gpu/test_faults.h"
#include "probe/kernels.h"

namespace kiln::probe {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;
using testing::ThrowsMessage;

// The kernels check their own results. These tests hold the rates against what the card's data allow.
class ProbeOnCuda : public testing::Test {
 protected:
  void SetUp() override {
    try {
      card_ = ListCudaCards().front();
    } catch (const Error& error) {
      if (std::getenv("KILN_REQUIRE_GPU") != nullptr) throw;
      GTEST_SKIP() << "needs a GPU: " << error.what();
    }
  }

  double Attribute(cudaDeviceAttr attribute) const {
    int value = 0;
    KILN_CUDA_CHECK(cudaDeviceGetAttribute(&value, attribute, card_.ordinal));
    return value;
  }

  const CudaCard& card() const { return card_; }

 private:
  CudaCard card_;
};

TEST_F(ProbeOnCuda, NoRateExceedsTheHardware) {
  EXPECT_THAT(card().uuid, MatchesRegex("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
  const Ceilings ceilings = MeasureCeilings(card());
  const double bus_bytes_per_second =
      2 * Attribute(cudaDevAttrMemoryClockRate) * 1e3 * Attribute(cudaDevAttrGlobalMemoryBusWidth) / 8;
  const double cycles_per_second = Attribute(cudaDevAttrMultiProcessorCount) * Attribute(cudaDevAttrClockRate) * 1e3;
  EXPECT_LT(ceilings.memory_read_bytes_per_second, bus_bytes_per_second);
  EXPECT_LT(ceilings.fp32_flops, 1.25 * 2 * 128 * cycles_per_second);  // Some cards boost past their stated clock.
  EXPECT_LT(ceilings.to_device_bytes_per_second, ceilings.memory_read_bytes_per_second);
  EXPECT_LT(ceilings.to_host_bytes_per_second, ceilings.memory_read_bytes_per_second);
  EXPECT_GT(ceilings.launch_seconds, 0);
}

TEST_F(ProbeOnCuda, EachTensorInstructionComputesTheProduct) {
  const bool is_hopper = Attribute(cudaDevAttrComputeCapabilityMajor) == 9;
  ASSERT_EQ(BestTensorInstruction(), is_hopper ? TensorInstruction::kWgmma : TensorInstruction::kMma);
  std::cout << "mma.sync: " << MeasureTensorFlops(TensorInstruction::kMma) / 1e12 << " TFLOP/s\n";
  if (is_hopper) {
    std::cout << "wgmma: " << MeasureTensorFlops(TensorInstruction::kWgmma) / 1e12 << " TFLOP/s\n";
  } else {
    EXPECT_THAT([] { MeasureTensorFlops(TensorInstruction::kWgmma); }, ThrowsMessage<Error>(HasSubstr("wrong")));
  }
}

TEST_F(ProbeOnCuda, AFullCardIsRefusedWithWhatItLacks) {
  const auto taken = gpu::TakeFreeMemory();
  EXPECT_THAT([&] { MeasureCeilings(card()); }, ThrowsMessage<Error>(HasSubstr("MiB are free")));
}

}  // namespace
}  // namespace kiln::probe

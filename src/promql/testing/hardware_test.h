#pragma once

#include <gtest/gtest.h>

#include <string>

#include "compute/test_hardware.h"

namespace kiln::promql {

// Runs a test on the hardware that its parameter names, or skips it.
class HardwareTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!hardware_.skip_reason().empty()) GTEST_SKIP() << hardware_.skip_reason();
  }
  const std::shared_ptr<compute::Accelerator>& accelerator() const { return hardware_.accelerator(); }

 private:
  compute::TestHardware hardware_{GetParam()};
};

}  // namespace kiln::promql

// Each instance ends in its hardware's name, so `--gtest_filter=*cuda*` picks those for the GPU.
#define KILN_TEST_ON_ALL_HARDWARE(suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(::kiln::compute::TestHardwareNames()), \
                           [](const auto& instance) { return instance.param; })

// For what does not depend on the Highway target.
#define KILN_TEST_ON_EACH_BACK_END(suite)                                           \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("SSSE3", "emulated", "cuda"), \
                           [](const auto& instance) { return instance.param; })

// Three shards: on emulated cards, merged on the host or with a stand-in for NCCL; and all on the first real card.
#define KILN_TEST_ON_SHARDS(suite)                                                                        \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("emulated_shards", "emulated_nccl", "cuda_shards"), \
                           [](const auto& instance) { return instance.param; })

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compute/accelerator.h"

namespace kiln::compute {

// Every way that this build can run a query, for parameterised tests: a name for each Highway target; "emulated", which
// runs the GPU's code and copies on the host; and "cuda".
std::vector<std::string> TestHardwareNames();
// The same with only the Highway target that every machine has.
std::vector<std::string> TestDeviceNames();

// Makes queries run on the named hardware while it lives. One at a time. It also knows KILN_TEST_ON_SHARDS's names.
class TestHardware {
 public:
  explicit TestHardware(const std::string& name);
  ~TestHardware();

  // Not empty if this machine lacks the hardware: skip the test with it. With KILN_REQUIRE_GPU set, a missing GPU
  // throws instead.
  const std::string& skip_reason() const { return skip_reason_; }
  // For storage::Options, with `accelerated_series_min = 0`. Null for a Highway target.
  const std::shared_ptr<Accelerator>& accelerator() const { return accelerator_; }

 private:
  std::string skip_reason_;
  std::shared_ptr<Accelerator> accelerator_;
};

}  // namespace kiln::compute

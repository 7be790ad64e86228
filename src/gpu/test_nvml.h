#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "gpu/nvml.h"

namespace kiln::gpu {

// Cards for the stand-in libnvidia-ml.so.1 of fake_nvml/. Their state is a file of lines, to which the test and the
// library's setters append, so every process that uses it sees each change at its next call. A line is "CARD KEY
// VALUE", where CARD is an index or `*`, and the last line that fits holds:
//
//   3 power 412000                        a reading in NVML's unit; fake_nvml/state.cc has the keys and their defaults
//   * fan unsupported                     or `denied`, `lost`, `failed` or `stuck`: the fate of the calls that use the
//   key 3 all lost                            the fate of all calls on a card; `ok` ends it. Also `* init no_driver` 3
//   set denied                          the fate of its setters 3 xid 79                              one event 3 mig
//   1:3g.71gb 2:1g.18gb             GPU instances, by id; `off` for none. Their keys are such as `1.memory_used` 3
//   processes 4242:1024 4243:512        pids, each with its MiB; `none` for none
class FakeNvml {
 public:
  // Each is an idle H200. Throws if the library is missing, so that no test reaches a real card instead.
  explicit FakeNvml(unsigned cards);

  // One change, of one line or several.
  void Set(std::string_view lines) const;

  // For a ChildProcess.
  std::vector<std::string> Environment() const;
  // For this process, in which one FakeNvml can be open at a time.
  std::shared_ptr<const Nvml> Open() const;

  // The setters that succeeded, oldest first: "0 nvmlDeviceSetPowerManagementLimit 500000".
  std::vector<std::string> SetterCalls() const;

 private:
  TemporaryDirectory directory_;
  std::filesystem::path state_;
  std::filesystem::path library_;
};

}  // namespace kiln::gpu

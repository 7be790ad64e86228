#pragma once

#include <memory>
#include <optional>

#include "compute/accelerator.h"
#include "storage/faulty_env.h"
#include "storage/store.h"

namespace kiln::promql {

// A store whose files are in RAM, so that no test waits for a disk. With an accelerator, even the smallest query runs
// on it.
class TestStore {
 public:
  explicit TestStore(std::shared_ptr<compute::Accelerator> accelerator = nullptr, storage::Options options = {})
      : options_(std::move(options)) {
    options_.directory = "/store";
    options_.env = &files_;
    options_.accelerator = std::move(accelerator);
    options_.accelerated_series_min = 0;
    Reopen();
  }

  void Reopen() { store_.emplace(options_); }

  storage::Store& operator*() { return *store_; }
  storage::Store* operator->() { return &*store_; }

 private:
  storage::FaultyEnv files_;
  storage::Options options_;
  std::optional<storage::Store> store_;
};

}  // namespace kiln::promql

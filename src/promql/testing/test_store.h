#pragma once

#include <memory>
#include <optional>

#include "base/env.h"
#include "compute/accelerator.h"
#include "storage/store.h"

namespace kiln::promql {

// A store in a folder of its own. With an accelerator, even the smallest query runs on it.
class TestStore {
 public:
  explicit TestStore(std::shared_ptr<compute::Accelerator> accelerator = nullptr, storage::Options options = {})
      : options_(std::move(options)) {
    options_.directory = directory_.path();
    options_.accelerator = std::move(accelerator);
    options_.accelerated_series_min = 0;
    Reopen();
  }

  void Reopen() { store_.emplace(options_); }

  storage::Store& operator*() { return *store_; }
  storage::Store* operator->() { return &*store_; }

 private:
  TemporaryDirectory directory_;
  storage::Options options_;
  std::optional<storage::Store> store_;
};

}  // namespace kiln::promql

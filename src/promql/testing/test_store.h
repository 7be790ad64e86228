#pragma once

#include <memory>
#include <optional>

#include "base/faulty_env.h"
#include "compute/accelerator.h"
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

  // They count from the next Reopen.
  storage::Options& options() { return options_; }
  void Reopen() { store_.emplace(options_); }

  // Leaves no room in the other tiers, and flushes.
  void MakeAllCold() {
    options_.hot_bytes = options_.warm_bytes = 0;
    Reopen();
    store_->Flush();
  }

  // The cold ones in Parquet. There is no hot tier without an accelerator.
  bool HasSamplesInEveryTier() const {
    const storage::Status status = store_->status();
    const auto has = [&](compute::Tier tier) { return status.tiers[static_cast<size_t>(tier)].samples > 0; };
    return has(compute::Tier::kHead) && has(compute::Tier::kHot) == (options_.accelerator != nullptr) &&
           has(compute::Tier::kWarm) && status.cold_files > 0;
  }

  storage::Store& operator*() { return *store_; }
  storage::Store* operator->() { return &*store_; }

 private:
  FaultyEnv files_;
  storage::Options options_;
  std::optional<storage::Store> store_;
};

}  // namespace kiln::promql

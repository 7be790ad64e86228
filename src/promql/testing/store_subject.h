#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "compute/accelerator.h"
#include "promql/testing/script_runner.h"
#include "promql/testing/test_store.h"

namespace kiln::promql {

// Where a script's samples lie when it queries them.
enum class Placement {
  kHead,
  kBlocks,
  kMixed,  // Each series is cut in two.
  kCold,
  // Each load is cut by time into a cold, a warm, a hot and a head part. Some of the cold part comes late, some twice.
  kAllTiers,
};

// The engine, over a real store.
class StoreSubject : public Subject {
 public:
  // `cold` is as in storage::Options.
  StoreSubject(std::shared_ptr<compute::Accelerator> accelerator, Placement placement, std::string cold = "");

  void Clear() override { store_.reset(); }
  void Load(std::span<const Series> series) override;
  Answer Ask(const Query& query) override;

  // Those after which each tier that the hardware has held samples.
  int loads_in_all_tiers() const { return loads_in_all_tiers_; }

 private:
  TestStore& store();
  void LoadCold(std::span<const Series> series);
  void LoadAcrossTiers(std::span<const Series> series);

  std::shared_ptr<compute::Accelerator> accelerator_;
  Placement placement_;
  std::string cold_;
  std::optional<TestStore> store_;
  int loads_in_all_tiers_ = 0;
};

}  // namespace kiln::promql

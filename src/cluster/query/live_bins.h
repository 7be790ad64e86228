#pragma once

#include <span>
#include <string>
#include <vector>

#include "cluster/query/shard.h"
#include "compute/scan_input.h"

// A live window's series have a part of each bin in every partition. So they are read apart from all others, and their
// bins are added up before any function sees them.
namespace kiln::cluster {

// The series of one live metric that a selection picks.
struct BinSelection {
  size_t of = 0;      // The reader's selection.
  size_t asked = 0;   // The owners' selection.
  size_t suffix = 0;  // A position in storage::kLiveSuffixes.
};

// Narrows each of `selections` to other series, and appends the selections that pick what it loses.
std::vector<BinSelection> SetBinsApart(std::span<const std::string> live_rule_names,
                                       std::vector<compute::Selection>& selections);

// Whole bins, as chunks in RAM.
class MergedBins {
 public:
  // Reads them from `owners`, charging them to `budget`.
  MergedBins(Shard& owners, std::span<const BinSelection> selections, compute::MemoryBudget& budget);

  const LabelTable& labels() const { return labels_; }
  const Samples& samples(size_t row) const { return samples_[row]; }
  // `cpu` is a back end in RAM.
  compute::Matrix Scan(compute::Backend& cpu, const compute::ScanSpec& spec) const;

 private:
  void Add(Shard& owners, const BinSelection& selection, compute::MemoryBudget& budget);

  LabelTable labels_;
  std::vector<Samples> samples_;
  std::vector<compute::SeriesView> views_;
  std::vector<uint64_t> words_;
  std::vector<std::shared_ptr<void>> charges_;
};

}  // namespace kiln::cluster

#include "cluster/query/cluster_snapshot.h"

#include <algorithm>
#include <array>
#include <map>

#include "cluster/query/cover.h"
#include "compute/simd/simd_backend.h"

namespace kiln::cluster {
namespace {

class ClusterSnapshot : public promql::ShardedSnapshot {
 public:
  ClusterSnapshot(std::unique_ptr<Shard> owners, std::vector<BinSelection> bins, const compute::QueryLimits& limits,
                  ThreadPool& pool)
      : owners_(std::move(owners)),
        bin_selections_(std::move(bins)),
        budget_(compute::HostBytesMax(limits.memory_bytes_max), compute::MemoryBudget::Place::kRam),
        cpu_(compute::NewSimdBackend(pool, limits)) {}

  bool IsSharded(size_t selection) const override { return BinsOf(selection).empty(); }
  promql::Partial Gather(const promql::Query& query, const promql::Plan& plan,
                         const promql::Fragment& fragment) override {
    return owners_->Evaluate(query, plan, fragment);
  }

  compute::Backend& backend() override { return *cpu_; }
  const LabelTable& Labels(size_t selection) override { return Listed(selection).labels; }

  compute::LabelledMatrix Scan(const compute::ScanRequest& request) override {
    if (!request.group_by) return {Labels(request.selection), ScanEachRow(request)};
    if (auto groups = ScanGroups(request)) return std::move(*groups);
    compute::ScanRequest by_row = request;
    by_row.group_by.reset();
    return compute::ScanRows(request, Labels(request.selection), [&](const compute::ScanSpec& spec) {
      return cpu_->Aggregate(ScanEachRow(by_row), *spec.grouping, spec.aggregation);
    });
  }

  compute::Matrix ScanSome(const compute::ScanRequest& request, std::span<const uint32_t> rows) override {
    if (Listed(request.selection).bins) return Snapshot::ScanSome(request, rows);
    const promql::Partial some = owners_->Scan(request, std::vector(rows.begin(), rows.end()));
    return promql::UploadMerged(*cpu_, some.cells, request.windows.steps);
  }

  bool CanSkipRows(size_t selection) const override { return Listed(selection).can_skip_rows; }

  // Rows that are read in order come ever more at a time.
  void ReadSamples(size_t selection, uint32_t row, Samples& samples) override {
    constexpr size_t kRowsAheadMax = 4096;
    const Rows& rows = Listed(selection);
    if (row >= rows.sharded) {
      samples = rows.bins->samples(row - rows.sharded);
      return;
    }
    const bool is_same_selection = std::exchange(ahead_.selection, selection) == selection;
    if (!is_same_selection || row - ahead_.first_row >= ahead_.rows.size()) {
      const bool follows = is_same_selection && row == ahead_.first_row + ahead_.rows.size();
      ahead_.count = follows ? std::min(4 * ahead_.count, kRowsAheadMax) : 1;
      ahead_.rows.clear();
      ahead_.first_row = row;
      ahead_.rows = owners_->ReadSamples(selection, row, static_cast<uint32_t>(ahead_.count));
    }
    samples = ahead_.rows.at(row - ahead_.first_row);
  }

  std::vector<compute::ScanStats> stats() const override { return owners_->stats(); }
  std::vector<compute::ScanCost> TakeScanCosts() override { return {}; }

 private:
  // Those that lie in one partition each, and then those of live windows.
  struct Rows {
    LabelTable labels;
    size_t sharded = 0;
    bool can_skip_rows = false;
    std::optional<MergedBins> bins;
  };

  struct ReadAhead {
    size_t selection = SIZE_MAX;
    uint32_t first_row = 0;
    size_t count = 1;  // That was asked for.
    std::vector<Samples> rows;
  };

  std::span<const BinSelection> BinsOf(size_t selection) const {
    return std::ranges::equal_range(bin_selections_, selection, {}, &BinSelection::of);
  }

  const Rows& Listed(size_t selection) const {
    if (const auto found = listed_.find(selection); found != listed_.end()) return found->second;
    const auto [labels, can_skip_rows] = owners_->List(selection);
    Rows rows = {labels, labels.rows(), can_skip_rows && IsSharded(selection)};
    if (!IsSharded(selection)) {
      rows.labels = LabelTable::Concatenate(labels, rows.bins.emplace(*owners_, BinsOf(selection), budget_).labels());
    }
    return listed_[selection] = std::move(rows);
  }

  compute::LabelledMatrix ScanBins(const MergedBins& bins, const compute::ScanRequest& request) {
    return compute::ScanRows(request, bins.labels(),
                             [&](const compute::ScanSpec& spec) { return bins.Scan(*cpu_, spec); });
  }

  compute::Matrix ScanEachRow(const compute::ScanRequest& request) {
    const Rows& rows = Listed(request.selection);
    compute::Matrix sharded =
        promql::UploadMerged(*cpu_, owners_->Scan(request, std::nullopt).cells, request.windows.steps);
    KILN_CHECK(sharded.rows == rows.sharded);
    return rows.bins ? cpu_->JoinRows(std::array{sharded, ScanBins(*rows.bins, request).values}) : sharded;
  }

  // Empty if the sums must be made row by row.
  std::optional<compute::LabelledMatrix> ScanGroups(compute::ScanRequest request) {
    const compute::Aggregation aggregation = request.group_by->aggregation;
    request.group_by->aggregation = compute::StateOf(aggregation);
    promql::Partial states = owners_->Scan(request, std::nullopt);
    if (!IsSharded(request.selection)) {
      const auto [labels, values] = ScanBins(*Listed(request.selection).bins, request);
      const std::array parts = {states, promql::Partial{labels, cpu_->Download(values)}};
      states = promql::MergePartials(promql::MergingOf(aggregation), parts, budget_);
    }
    auto values = promql::FinishAggregation(*cpu_, aggregation, states.cells, request.windows.steps);
    if (!values) return std::nullopt;
    return compute::LabelledMatrix{std::move(states.labels), std::move(*values)};
  }

  std::unique_ptr<Shard> owners_;
  std::vector<BinSelection> bin_selections_;
  mutable compute::MemoryBudget budget_;
  std::unique_ptr<compute::Backend> cpu_;
  mutable std::map<size_t, Rows> listed_;  // By selection.
  ReadAhead ahead_;
};

}  // namespace

std::unique_ptr<compute::Snapshot> NewClusterSnapshot(std::unique_ptr<Shard> owners, std::vector<BinSelection> bins,
                                                      const compute::QueryLimits& limits, ThreadPool& pool) {
  return std::make_unique<ClusterSnapshot>(std::move(owners), std::move(bins), limits, pool);
}

}  // namespace kiln::cluster

#include <algorithm>

#include "base/error.h"
#include "cluster/query/shard.h"

namespace kiln::cluster {
namespace {

class LocalShard : public Shard {
 public:
  LocalShard(std::shared_ptr<storage::Database> partition, std::shared_ptr<const ShardSubject> subject)
      : partition_(std::move(partition)), subject_(std::move(subject)) {}

  Listing List(size_t selection) override { return {LabelsOf(selection), snapshot().CanSkipRows(selection)}; }

  promql::Partial Scan(const compute::ScanRequest& request, const Rows& rows) override {
    const size_t count = LabelsOf(request.selection).rows();
    if (rows) {
      KILN_CHECK(std::ranges::all_of(*rows, [&](uint32_t row) { return row < count; }));
      return {LabelTable(rows->size()), snapshot().backend().Download(snapshot().ScanSome(request, *rows))};
    }
    const auto [labels, values] = snapshot().Scan(request);
    return {request.group_by ? labels : LabelTable(count), snapshot().backend().Download(values)};
  }

  promql::Partial Evaluate(const promql::Query& /*query*/, const promql::Plan& plan,
                           const promql::Fragment& fragment) override {
    KILN_CHECK(plan.selections.size() <= subject_->selections.size());
    return promql::EvaluateFragment(snapshot(), subject_->limits, plan, fragment);
  }

  std::vector<Samples> ReadSamples(size_t selection, uint32_t first_row, uint32_t rows_max) override {
    constexpr size_t kHandySamples = 256 << 10;
    const size_t rows = LabelsOf(selection).rows();
    KILN_CHECK(first_row < rows);
    std::vector<Samples> read;
    size_t samples = 0;
    for (uint32_t row = first_row; row < rows && read.size() < rows_max && samples < kHandySamples; ++row) {
      subject_->limits.interrupt.Check();
      snapshot().ReadSamples(selection, row, read.emplace_back());
      samples += read.back().size() + 1;
    }
    return read;
  }

  LabelTable Series() override { return partition_->Series(subject_->selections); }
  storage::Status Status() override { return partition_->status(); }

  std::vector<compute::ScanStats> stats() const override {
    return snapshot_ ? snapshot_->stats() : std::vector<compute::ScanStats>();
  }

 private:
  // Any moment after the partition was reached will do, and a look-up needs none.
  compute::Snapshot& snapshot() {
    if (!snapshot_) snapshot_ = partition_->Open(subject_->selections, subject_->limits);
    return *snapshot_;
  }

  const LabelTable& LabelsOf(size_t selection) {
    KILN_CHECK(selection < subject_->selections.size());
    return snapshot().Labels(selection);
  }

  std::shared_ptr<storage::Database> partition_;
  std::shared_ptr<const ShardSubject> subject_;
  std::unique_ptr<compute::Snapshot> snapshot_;
};

}  // namespace

std::unique_ptr<Shard> NewLocalShard(std::shared_ptr<storage::Database> partition,
                                     std::shared_ptr<const ShardSubject> subject) {
  return std::make_unique<LocalShard>(std::move(partition), std::move(subject));
}

}  // namespace kiln::cluster

#include <algorithm>
#include <map>

#include "base/error.h"
#include "cluster/query/shard.h"
#include "cluster/status_sum.h"

namespace kiln::cluster {
namespace {

using promql::Merging;
using promql::Partial;

class ShardUnion : public Shard {
 public:
  ShardUnion(std::vector<std::unique_ptr<Shard>> members, SideBySide side_by_side, uint64_t bytes_max)
      : members_(std::move(members)),
        side_by_side_(std::move(side_by_side)),
        budget_(bytes_max, compute::MemoryBudget::Place::kRam) {}

  Listing List(size_t selection) override {
    const auto listings = AskAll([&](size_t i) { return members_[i]->List(selection); });
    std::vector<Partial> parts;
    parts.reserve(listings.size());
    std::vector<uint32_t>& begins = begins_[selection] = {0};
    for (const Listing& listing : listings) {
      parts.push_back({listing.labels});
      begins.push_back(begins.back() + static_cast<uint32_t>(listing.labels.rows()));
    }
    return {Merge(Merging::kRows, parts).labels, std::ranges::all_of(listings, &Listing::can_skip_rows)};
  }

  Partial Scan(const compute::ScanRequest& request, const Rows& rows) override {
    if (rows) return ScanSome(request, *rows);
    return Merge(request.group_by ? promql::MergingOf(request.group_by->aggregation) : Merging::kRows,
                 AskAll([&](size_t i) { return members_[i]->Scan(request, std::nullopt); }));
  }

  Partial Evaluate(const promql::Query& query, const promql::Plan& plan, const promql::Fragment& fragment) override {
    const auto parts = AskAll([&](size_t i) { return members_[i]->Evaluate(query, plan, fragment); });
    return Merge(promql::MergingOf(plan, fragment), parts);
  }

  std::vector<Samples> ReadSamples(size_t selection, uint32_t first_row, uint32_t rows_max) override {
    const auto [member, row] = Find(selection, first_row);
    return members_[member]->ReadSamples(selection, row, rows_max);
  }

  LabelTable Series() override {
    return Merge(Merging::kRows, AskAll([&](size_t i) { return Partial{members_[i]->Series()}; })).labels;
  }

  storage::Status Status() override {
    storage::Status all;
    for (const storage::Status& one : AskAll([&](size_t i) { return members_[i]->Status(); })) AddStoreStatus(one, all);
    return all;
  }

  std::vector<compute::ScanStats> stats() const override {
    std::vector<compute::ScanStats> all;
    for (const auto& member : members_) {
      for (const compute::ScanStats& one : member->stats()) {
        auto total = std::ranges::find(all, one.backend, &compute::ScanStats::backend);
        if (total == all.end()) total = all.insert(all.end(), {one.backend});
        for (size_t tier = 0; tier < compute::kTiers; ++tier) total->samples[tier] += one.samples[tier];
        total->seconds = std::max(total->seconds, one.seconds);
      }
    }
    return all;
  }

 private:
  struct Whereabouts {
    size_t member;
    uint32_t row;
  };

  template <typename Ask>
  std::vector<std::invoke_result_t<Ask, size_t>> AskAll(Ask&& ask) {
    std::vector<std::invoke_result_t<Ask, size_t>> answers(members_.size());
    side_by_side_(members_.size(), [&](size_t i) { answers[i] = ask(i); });
    return answers;
  }

  Partial Merge(Merging merging, std::span<const Partial> parts) {
    return promql::MergePartials(merging, parts, budget_);
  }

  Whereabouts Find(size_t selection, uint32_t row) const {
    const std::vector<uint32_t>& begins = begins_.at(selection);
    KILN_CHECK(row < begins.back());
    const size_t member = std::ranges::upper_bound(begins, row) - begins.begin() - 1;
    return {member, row - begins[member]};
  }

  Partial ScanSome(const compute::ScanRequest& request, std::span<const uint32_t> rows) {
    std::vector<Rows> asked(members_.size());
    std::vector<Whereabouts> answered;
    answered.reserve(rows.size());
    for (const uint32_t row : rows) {
      const auto [member, its_row] = Find(request.selection, row);
      if (!asked[member]) asked[member].emplace();
      answered.push_back({member, static_cast<uint32_t>(asked[member]->size())});
      asked[member]->push_back(its_row);
    }
    const auto parts = AskAll([&](size_t i) { return asked[i] ? members_[i]->Scan(request, asked[i]) : Partial(); });
    const uint32_t steps = request.windows.steps;
    const auto cells = budget_.Charge<double>(rows.size() * steps, compute::AllocateRam);
    double* next = cells.get();
    for (const auto [member, row] : answered) {
      KILN_CHECK(row < parts[member].cells.rows && parts[member].cells.steps == steps);
      next = std::ranges::copy(parts[member].cells.Row(row), next).out;
    }
    return {LabelTable(rows.size()), {cells, rows.size(), steps}};
  }

  std::vector<std::unique_ptr<Shard>> members_;
  SideBySide side_by_side_;
  compute::MemoryBudget budget_;
  std::map<size_t, std::vector<uint32_t>> begins_;  // By listed selection: each member's first row, and last the end.
};

}  // namespace

std::unique_ptr<Shard> NewShardUnion(std::vector<std::unique_ptr<Shard>> members, SideBySide side_by_side,
                                     uint64_t bytes_max) {
  return std::make_unique<ShardUnion>(std::move(members), std::move(side_by_side), bytes_max);
}

}  // namespace kiln::cluster

#include "cluster/query/live_bins.h"

#include <algorithm>
#include <cmath>

#include "storage/live/rule.h"
#include "storage/packed_run.h"

namespace kiln::cluster {
namespace {

bool MayPickMetric(const compute::Selection& selection, std::string_view metric) {
  return std::ranges::all_of(selection.matchers,
                             [&](const Matcher& one) { return one.name() != kMetricNameLabel || one.Matches(metric); });
}

double JoinBins(std::string_view suffix, double left, double right) {
  if (suffix == "_min") return std::fmin(left, right);
  return suffix == "_max" ? std::fmax(left, right) : left + right;
}

Samples JoinSeries(std::string_view suffix, const Samples& left, const Samples& right) {
  Samples both;
  size_t next = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    for (; next < right.size() && right.times_ms[next] < left.times_ms[i]; ++next)
      both.Add(right.times_ms[next], right.values[next]);
    const bool meets = next < right.size() && right.times_ms[next] == left.times_ms[i];
    both.Add(left.times_ms[i], meets ? JoinBins(suffix, left.values[i], right.values[next++]) : left.values[i]);
  }
  for (; next < right.size(); ++next) both.Add(right.times_ms[next], right.values[next]);
  return both;
}

}  // namespace

std::vector<BinSelection> SetBinsApart(std::span<const std::string> live_rule_names,
                                       std::vector<compute::Selection>& selections) {
  std::vector<BinSelection> apart;
  for (size_t of = 0, count = selections.size(); of < count && !live_rule_names.empty(); ++of) {
    const compute::Selection whole = selections[of];
    for (const std::string& name : live_rule_names) {
      for (size_t suffix = 0; suffix < storage::kLiveSuffixes.size(); ++suffix) {
        const std::string metric = name + std::string(storage::kLiveSuffixes[suffix]);
        if (!MayPickMetric(whole, metric)) continue;
        apart.push_back({of, selections.size(), suffix});
        selections.emplace_back(whole).matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kEqual, metric);
        selections[of].matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kNotEqual, metric);
      }
    }
  }
  return apart;
}

MergedBins::MergedBins(Shard& owners, std::span<const BinSelection> selections, compute::MemoryBudget& budget) {
  for (const BinSelection& selection : selections) Add(owners, selection, budget);
  for (const Samples& bins : samples_) {
    views_.push_back({bins.empty() ? compute::Run() : storage::AppendRun(bins.times_ms, bins.values, 0, words_)});
  }
}

void MergedBins::Add(Shard& owners, const BinSelection& selection, compute::MemoryBudget& budget) {
  // As a time and a value, and once more in its chunk.
  constexpr uint64_t kBytesPerBin = 24;
  const LabelTable parts = owners.List(selection.asked).labels;
  const Grouping grouping = parts.GroupEqualRows();
  const std::vector<uint32_t> series_of_part = grouping.GroupOfEachRow();
  const size_t first = samples_.size();
  samples_.resize(first + grouping.groups());
  labels_ = LabelTable::Concatenate(labels_, parts.Take(grouping.FirstRows()));
  for (uint32_t part = 0; part < parts.rows();) {
    uint64_t new_bins = 0;
    for (const Samples& bins : owners.ReadSamples(selection.asked, part, UINT32_MAX)) {
      Samples& whole = samples_[first + series_of_part.at(part++)];
      new_bins -= whole.size();
      whole = JoinSeries(storage::kLiveSuffixes[selection.suffix], whole, bins);
      new_bins += whole.size();
    }
    charges_.push_back(budget.Reserve(new_bins * kBytesPerBin));
  }
}

compute::Matrix MergedBins::Scan(compute::Backend& cpu, const compute::ScanSpec& spec) const {
  const compute::PartitionView partition = {words_.data()};
  compute::ScanCounts counted_by_owners;
  return cpu.Scan({views_, {&partition, 1}, {}}, spec, counted_by_owners);
}

}  // namespace kiln::cluster

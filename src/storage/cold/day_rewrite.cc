#include "storage/cold/day_rewrite.h"

#include <absl/container/btree_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "storage/cold/metric_rewrite.h"

namespace kiln::storage {
namespace {

// Metrics are rewritten a batch at a time, which bounds the memory for their lists.
constexpr size_t kBatchFilesMax = 256;
constexpr size_t kBatchSeriesMax = 200'000;

class DayRewriter {
 public:
  DayRewriter(const DayTools& tools, const DayTask& task)
      : tools_(tools),
        task_(task),
        reader_(*tools.options.env, tools.layout, tools.objects,
                std::make_shared<ColdMemory>(RamShares(tools.options).spill)),
        blocks_(task.blocks, task.index),
        shared_{reader_, blocks_, task.tombstones, tools.interrupt, tools.options.row_group_rows, task.closes_day},
        list_(*tools.options.env, tools.layout.DayListPath(task.number)) {
    if (!task.stored) return;
    contents_ = stored_.emplace(*tools.options.env, tools.layout.DayListPath(task.stored->number)).Contents();
  }

  std::optional<DayUpdate> Run() {
    absl::btree_set<std::string_view> rewritten;
    for (const std::string_view name : Candidates()) {
      tools_.interrupt.Check();
      const DayContents::Metric* const listed = contents_.Find(name);
      auto rewrite = std::make_unique<MetricRewrite>(
          shared_, std::string(name), std::make_shared<const MetricDay>(listed ? stored_->Read(*listed) : MetricDay()));
      if (!rewrite->changes_anything()) continue;
      rewritten.insert(name);
      Enqueue(std::move(rewrite));
    }
    WriteBatch();
    if (rewritten.empty() && task_.blocks.empty()) return std::nullopt;
    for (const DayContents::Metric& metric : contents_.metrics) {
      if (!rewritten.contains(metric.name)) list_.Copy(*stored_, metric);
    }
    update_.day = {task_.day, task_.number, list_.Finish()};
    update_.spilled = task_.blocks;
    if (update_.day.totals.files > 0) CheckList();
    return std::move(update_);
  }

 private:
  struct NewFile {
    MetricRewrite* rewrite;
    size_t position;
  };

  absl::btree_set<std::string_view> Candidates() const {
    absl::btree_set<std::string_view> names;
    for (const auto& [name, series] : blocks_.by_metric()) names.insert(name);
    for (const DayContents::Metric& metric : contents_.metrics) {
      const auto may_hide = [&](const Tombstone& tombstone) {
        return tombstone.selection.range.Overlaps(metric.totals.times) &&
               AcceptsMetric(tombstone.selection.matchers, metric.name);
      };
      if ((task_.closes_day && metric.small_files > 1) || std::ranges::any_of(task_.tombstones, may_hide)) {
        names.insert(metric.name);
      }
    }
    return names;
  }

  void Enqueue(std::unique_ptr<MetricRewrite> rewrite) {
    for (size_t i = 0; i < rewrite->new_files(); ++i) {
      files_.push_back({rewrite.get(), i});
      keys_.push_back(ColdKey(task_.day, rewrite->metric(),
                              fmt::format("{:010}-{}-{:08x}{}", task_.number, i, token_, task_.mark)));
    }
    batch_series_ += rewrite->series();
    batch_.push_back(std::move(rewrite));
    if (std::max(files_.size(), batch_.size()) >= kBatchFilesMax || batch_series_ >= kBatchSeriesMax) WriteBatch();
  }

  void WriteBatch() {
    // Only their samples are read again, so damage to their labels or footers would be removed unreported.
    std::vector<const ColdFile*> sources;
    for (const auto& rewrite : batch_) std::ranges::copy(rewrite->sources(), std::back_inserter(sources));
    tools_.pool.ParallelFor(sources.size(), [&](size_t i) {
      tools_.interrupt.Check();
      CheckColdBytes(tools_.objects, *sources[i]);
    });
    if (!keys_.empty()) tools_.announce(keys_);
    tools_.pool.ParallelFor(files_.size(), [&](size_t i) {
      files_[i].rewrite->Write(tools_.objects, files_[i].position, keys_[i], task_.number);
    });
    for (const auto& rewrite : batch_) {
      rewrite->ListIn(list_);
      std::ranges::move(rewrite->WrittenKeys(), std::back_inserter(update_.written));
      std::ranges::move(rewrite->ReplacedKeys(), std::back_inserter(update_.replaced));
      update_.repeats.Add(rewrite->repeats());
    }
    batch_.clear();
    files_.clear();
    keys_.clear();
    batch_series_ = 0;
  }

  void CheckList() const {
    const DayListReader written(*tools_.options.env, tools_.layout.DayListPath(task_.number));
    for (const DayContents::Metric& metric : written.Contents().metrics) written.Stored(metric);
  }

  const DayTools& tools_;
  const DayTask& task_;
  // So that a copy of the data folder never writes over the original's files.
  const uint32_t token_ = std::random_device()();
  ColdReader reader_;  // Its own, which leaves the queries' cache alone.
  const LeavingBlocks blocks_;
  const RewriteTools shared_;
  std::optional<DayListReader> stored_;
  DayContents contents_;
  DayListWriter list_;
  DayUpdate update_;

  std::vector<std::unique_ptr<MetricRewrite>> batch_;
  std::vector<NewFile> files_;
  std::vector<std::string> keys_;  // One for each of `files_`.
  size_t batch_series_ = 0;
};

}  // namespace

std::optional<DayUpdate> RewriteDay(const DayTools& tools, const DayTask& task) {
  try {
    return DayRewriter(tools, task).Run();
  } catch (...) {
    tools.options.env->Remove(tools.layout.DayListPath(task.number));
    throw;
  }
}

}  // namespace kiln::storage

#include "storage/cold/metric_rewrite.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "columnar/series_order.h"

namespace kiln::storage {
namespace {

constexpr uint64_t kFileGroups = 256;
constexpr uint64_t kSmallFileGroups = kFileGroups / 4;
// A day that is spilled a window at a time is merged once, when it closes.
constexpr size_t kSmallFilesMax = 16;

}  // namespace

MetricRewrite::MetricRewrite(const RewriteTools& tools, std::string metric, std::shared_ptr<const MetricDay> stored)
    : tools_(tools), metric_(std::move(metric)), stored_(std::move(stored)), replaced_(stored_->files.size()) {
  const auto found = tools.blocks.by_metric().find(metric_);
  const bool has_new_samples = found != tools.blocks.by_metric().end();
  ChooseReplaced(has_new_samples);
  GatherInputs(has_new_samples ? found->second : std::span<const LeavingBlocks::Series>());
  DivideIntoFiles();
}

bool MetricRewrite::IsSmall(const ColdFile& file) const {
  uint64_t rows = 0;
  for (const auto& group : file.groups) rows += group->place.rows;
  return rows < kSmallFileGroups * tools_.group_rows;
}

void MetricRewrite::ChooseReplaced(bool has_new_samples) {
  const auto is_small = [this](const ColdFile& file) { return IsSmall(file); };
  const size_t small_files = std::ranges::count_if(stored_->files, is_small) + (has_new_samples ? 1 : 0);
  if (small_files >= (tools_.closes_day ? 2 : kSmallFilesMax)) {
    std::transform(stored_->files.begin(), stored_->files.end(), replaced_.begin(), is_small);
  }
  if (tools_.tombstones.empty()) return;
  ForEachRun(
      metric_, *stored_, tools_.tombstones, [](const ColdRun& /*run*/) { return true; },
      [&](size_t file, const RunRef& ref) { replaced_[file] = replaced_[file] || ref.deleted; });
}

void MetricRewrite::GatherInputs(std::span<const LeavingBlocks::Series> in_blocks) {
  std::vector<Input> all(stored_->label_keys.size());
  absl::flat_hash_map<std::string_view, size_t> positions;
  for (size_t i = 0; i < all.size(); ++i) {
    all[i].label_key = stored_->label_keys[i];
    positions.emplace(all[i].label_key, i);
  }
  for (const LeavingBlocks::Series& series : in_blocks) {
    const auto found = positions.find(series.label_key);
    Input& input = found == positions.end() ? all.emplace_back(series.label_key) : all[found->second];
    input.in_blocks = &series;
    input.rows = series.samples;
  }
  ForEachRun(
      metric_, *stored_, tools_.tombstones, [](const ColdRun& /*run*/) { return true; },
      [&](size_t file, RunRef ref) {
        Input& input = all[ref.run().series];
        if (replaced_[file] && !ref.IsDeleted()) {
          if (sources_.empty() || sources_.back() != &stored_->files[file]) sources_.push_back(&stored_->files[file]);
          input.rows += ref.run().rows;
          input.moved.push_back(std::move(ref));
        } else if (!replaced_[file] && input.in_blocks != nullptr) {
          input.kept.push_back(std::move(ref));
        }
      });
  std::erase_if(all, [](const Input& input) { return input.rows == 0; });

  std::vector<std::string_view> label_keys(all.size());
  std::ranges::transform(all, label_keys.begin(), &Input::label_key);
  for (const uint32_t i : columnar::ClusteredOrder(label_keys)) SortRuns(inputs_.emplace_back(std::move(all[i])).moved);
}

// Of about equal sizes, so that none is small unless all would fit in one.
void MetricRewrite::DivideIntoFiles() {
  uint64_t total = 0;
  for (const Input& input : inputs_) total += input.rows;
  if (total == 0) return;
  const uint64_t file_rows = CeilDiv(total, CeilDiv(total, kFileGroups * tools_.group_rows));
  uint64_t rows = 0;
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    const uint64_t before = std::exchange(rows, rows + inputs_[i].rows);
    if (rows / file_rows > before / file_rows || rows == total) file_ends_.push_back(i + 1);
  }
  written_.resize(file_ends_.size());
}

void MetricRewrite::Read(const Input& input, Samples& samples) {
  tools_.interrupt.Check();
  samples.Clear();
  for (const RunRef& ref : input.moved) MergeRun(ref, *tools_.reader.Fetch(ref), {}, samples);
  if (input.in_blocks == nullptr) return;
  if (samples.empty() && input.kept.empty()) return tools_.blocks.Read(*input.in_blocks, samples);

  Samples offered;
  tools_.blocks.Read(*input.in_blocks, offered);
  const TimeRange times = {offered.times_ms.front(), offered.times_ms.back()};
  Samples kept;
  for (const RunRef& ref : input.kept) {
    if (ref.times().Overlaps(times)) MergeRun(ref, *tools_.reader.Fetch(ref), times, kept);
  }
  MergeCounts counts = DropRepeats(kept, offered);
  counts.Add(MergeInto(samples, offered));
  repeated_ += counts.repeated;
  conflicting_ += counts.conflicting;
}

void MetricRewrite::Write(objects::ObjectStore& objects, size_t file, std::string key, uint64_t number) {
  ColdFilePlan plan = {.key = std::move(key),
                       .number = number,
                       .metric = metric_,
                       .first_series = file == 0 ? 0 : file_ends_[file - 1],
                       .group_rows = tools_.group_rows,
                       .read = [this](uint32_t series, Samples& samples) { Read(inputs_[series], samples); }};
  for (uint32_t i = plan.first_series; i < file_ends_[file]; ++i) plan.label_keys.push_back(inputs_[i].label_key);
  written_[file] = WriteColdFile(objects, plan);
}

std::vector<std::string> MetricRewrite::ReplacedKeys() const {
  std::vector<std::string> keys;
  for (size_t i = 0; i < replaced_.size(); ++i) {
    if (replaced_[i]) keys.push_back(stored_->files[i].key);
  }
  return keys;
}

std::vector<std::string> MetricRewrite::WrittenKeys() const {
  std::vector<std::string> keys;
  for (const std::optional<ColdFile>& file : written_) {
    if (file) keys.push_back(file->key);
  }
  return keys;
}

void MetricRewrite::ListIn(DayListWriter& list) const {
  // The series are numbered anew, so that no trace is left of deleted ones.
  MetricDay day;
  absl::flat_hash_map<std::string_view, uint32_t> positions;
  const auto add = [&](ColdFile file, const auto& label_key_of) {
    for (auto& group : file.groups) {
      ColdGroup renumbered = *group;
      for (ColdRun& run : renumbered.runs) {
        const auto [position, is_new] = positions.try_emplace(label_key_of(run.series));
        if (is_new) position->second = day.label_keys.Add(position->first);
        run.series = position->second;
      }
      group = std::make_shared<const ColdGroup>(std::move(renumbered));
    }
    day.files.push_back(std::move(file));
  };
  for (size_t i = 0; i < replaced_.size(); ++i) {
    if (!replaced_[i]) add(stored_->files[i], [&](uint32_t series) { return stored_->label_keys[series]; });
  }
  for (const std::optional<ColdFile>& file : written_) {
    if (file) add(*file, [&](uint32_t series) { return inputs_[series].label_key; });
  }
  list.Add(metric_, day, std::ranges::count_if(day.files, [this](const ColdFile& file) { return IsSmall(file); }));
}

}  // namespace kiln::storage

#include "storage/block_writer.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/bytes.h"
#include "storage/block_index.h"
#include "storage/frame.h"
#include "storage/packed_run.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

constexpr size_t kBufferWords = 128 << 10;

// By metric name, so that a query of one metric reads one stretch of the file.
std::vector<uint32_t> InFileOrder(std::vector<uint32_t> series, const index::SeriesIndex& index) {
  std::ranges::sort(series, [&](uint32_t left, uint32_t right) {
    const index::SeriesKey a = index.KeyOf(left);
    const index::SeriesKey b = index.KeyOf(right);
    return a.metric == b.metric ? a.label_set < b.label_set : index.MetricName(a.metric) < index.MetricName(b.metric);
  });
  series.erase(std::ranges::unique(series).begin(), series.end());
  return series;
}

class BlockWriter {
 public:
  BlockWriter(Env& env, const std::filesystem::path& path, const index::SeriesIndex& index, const BlockPlan& plan)
      : env_(env), path_(path), index_(index), block_{.partition = plan.partition, .window = plan.window} {}

  void Add(uint32_t series, const Samples& samples) {
    KILN_CHECK(WindowOf(samples.times_ms.front()) == block_.window &&
               WindowOf(samples.times_ms.back()) == block_.window);
    KILN_CHECK(std::ranges::adjacent_find(samples.times_ms, std::greater_equal()) == samples.times_ms.end());
    const uint64_t written_words = block_.chunk_bytes / sizeof(uint64_t);
    const compute::Run run = AppendRun(samples.times_ms, samples.values, static_cast<uint32_t>(written_words), buffer_);
    if (written_words + buffer_.size() > UINT32_MAX) {
      throw Error(ErrorKind::kLimitExceeded,
                  "two hours of one partition pass 32 GiB; use a folder with more --partitions");
    }

    const auto [metric, label_set] = index_.KeyOf(series);
    if (std::exchange(last_metric_, metric) != metric) block_.metrics.Add(index_.MetricName(metric));
    const auto [ordinal, is_new] = ordinals_.try_emplace(label_set);
    if (is_new) ordinal->second = block_.label_keys.Add(index_.LabelKey(label_set));
    block_.series.push_back({static_cast<uint32_t>(block_.metrics.size() - 1),
                             ordinal->second,
                             run.directory,
                             run.chunks,
                             {samples.times_ms.front(), samples.times_ms.back()}});
    block_.samples += samples.size();
    if (buffer_.size() >= kBufferWords) WriteBuffer();
  }

  bool Finish() {
    if (block_.samples == 0) return false;
    WriteBuffer();
    file_->Append(block_.Encode(path_));
    file_->Sync();
    return true;
  }

 private:
  void WriteBuffer() {
    if (!file_) file_ = env_.Create(path_);
    const std::string_view bytes = AsChars(std::span(buffer_));
    file_->Append(bytes);
    block_.chunk_checksum = Checksum(bytes, block_.chunk_checksum);
    block_.chunk_bytes += bytes.size();
    buffer_.clear();
  }

  Env& env_;
  const std::filesystem::path& path_;
  const index::SeriesIndex& index_;
  BlockIndex block_;
  std::unique_ptr<WritableFile> file_;
  std::vector<uint64_t> buffer_;
  absl::flat_hash_map<uint32_t, uint32_t> ordinals_;  // Of label sets.
  uint32_t last_metric_ = 0;
};

}  // namespace

bool WriteBlock(Env& env, const std::filesystem::path& path, const index::SeriesIndex& index, const BlockPlan& plan) {
  BlockWriter writer(env, path, index, plan);
  Samples samples;
  for (const uint32_t series : InFileOrder(plan.series, index)) {
    plan.read(series, samples);
    if (!samples.empty()) writer.Add(series, samples);
  }
  return writer.Finish();
}

}  // namespace kiln::storage

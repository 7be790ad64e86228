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
// What a thread encodes at a time, judged by the series so far.
constexpr uint64_t kPieceSamples = 128 << 10;
constexpr uint64_t kPieceSeriesMax = 1024;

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

// The runs of some neighbouring series, with offsets as if they began the block.
struct EncodedSeries {
  struct Entry {
    uint32_t series;
    compute::Run run;
    uint32_t samples;
    TimeRange times;
  };

  void Encode(const BlockPlan& plan, std::span<const uint32_t> all_series) {
    entries.clear();
    words.clear();
    samples = 0;
    for (const uint32_t series : all_series) {
      plan.read(series, scratch);
      if (scratch.empty()) continue;
      const TimeRange times = {scratch.times_ms.front(), scratch.times_ms.back()};
      KILN_CHECK(WindowOf(times.min_ms) == plan.window && WindowOf(times.max_ms) == plan.window);
      KILN_CHECK(std::ranges::adjacent_find(scratch.times_ms, std::greater_equal()) == scratch.times_ms.end());
      entries.push_back({series, AppendRun(scratch.times_ms, scratch.values, 0, words),
                         static_cast<uint32_t>(scratch.size()), times});
      samples += scratch.size();
    }
  }

  std::vector<Entry> entries;
  std::vector<uint64_t> words;
  uint64_t samples = 0;
  Samples scratch;
};

class BlockWriter {
 public:
  BlockWriter(Env& env, const std::filesystem::path& path, const index::SeriesIndex& index, const BlockPlan& plan)
      : env_(env), path_(path), index_(index), block_{.partition = plan.partition, .window = plan.window} {}

  uint64_t samples() const { return block_.samples; }

  void Add(EncodedSeries& encoded) {
    const uint64_t words_before = block_.chunk_bytes / sizeof(uint64_t) + buffer_.size();
    if (words_before + encoded.words.size() > UINT32_MAX) {
      throw Error(ErrorKind::kLimitExceeded,
                  "two hours of one partition pass 32 GiB; use a folder with more --partitions");
    }
    const auto shift = static_cast<uint32_t>(words_before);
    for (const auto& [series, run, samples, times] : encoded.entries) {
      for (codec::Chunk& chunk :
           std::span(reinterpret_cast<codec::Chunk*>(&encoded.words[run.directory]), run.chunks)) {
        chunk.payload += shift;
      }
      const auto [metric, label_set] = index_.KeyOf(series);
      if (std::exchange(last_metric_, metric) != metric) block_.metrics.Add(index_.MetricName(metric));
      const auto [ordinal, is_new] = ordinals_.try_emplace(label_set);
      if (is_new) ordinal->second = block_.label_keys.Add(index_.LabelKey(label_set));
      block_.series.push_back({static_cast<uint32_t>(block_.metrics.size() - 1), ordinal->second, run.directory + shift,
                               run.chunks, samples, times});
    }
    block_.samples += encoded.samples;
    buffer_.insert(buffer_.end(), encoded.words.begin(), encoded.words.end());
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

bool WriteBlock(Env& env, const std::filesystem::path& path, const index::SeriesIndex& index, const BlockPlan& plan,
                ThreadPool& pool, size_t threads) {
  BlockWriter writer(env, path, index, plan);
  const std::vector<uint32_t> series = InFileOrder(plan.series, index);
  std::vector<EncodedSeries> pieces(threads);
  for (size_t done = 0; done < series.size();) {
    const size_t piece_series = std::clamp<uint64_t>(kPieceSamples * done / (writer.samples() + 1), 1, kPieceSeriesMax);
    const size_t count = std::min(series.size() - done, threads * piece_series);
    pool.ParallelFor(threads, [&](size_t i) {
      const size_t begin = count * i / threads;
      pieces[i].Encode(plan, std::span(series).subspan(done + begin, count * (i + 1) / threads - begin));
    });
    for (EncodedSeries& piece : pieces) writer.Add(piece);
    done += count;
  }
  return writer.Finish();
}

}  // namespace kiln::storage

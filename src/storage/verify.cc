#include "storage/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/thread_pool.h"
#include "storage/block.h"
#include "storage/cold/file.h"
#include "storage/cold/location.h"
#include "storage/folder.h"
#include "storage/live/live_windows.h"
#include "storage/log.h"
#include "storage/replay.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

class Verifier {
 public:
  explicit Verifier(const Options& options)
      : options_(options), env_(*options.env), layout_{options.directory}, pool_(options.threads) {}

  Verification Run() {
    const auto lock = LockFolder(options_);
    std::optional<Manifest> manifest;
    Check([&] {
      manifest = Manifest::Read(env_, Present(layout_.manifest()));
      return *env_.SizeOf(layout_.manifest());
    });
    if (manifest) {
      CheckLog(*manifest);
      CheckBlocks(*manifest);
      CheckDays(*manifest);
      CheckLiveWindows();
    }
    std::ranges::sort(result_.faults);
    return std::move(result_);
  }

 private:
  // `check` returns the size of the file.
  void Check(const std::function<uint64_t()>& check, uint64_t files = 1) {
    try {
      const uint64_t bytes = check();
      const std::lock_guard lock(mutex_);
      result_.files += files;
      result_.bytes += bytes;
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      const std::lock_guard lock(mutex_);
      result_.files += files;
      result_.faults.emplace_back(error.what());
    }
  }

  std::filesystem::path Present(std::filesystem::path path) const {
    if (!env_.Exists(path)) FailDamaged(fmt::format("{} is missing", path.string()));
    return path;
  }

  void CheckLog(const Manifest& manifest) {
    std::vector<uint64_t> positions;
    positions.reserve(manifest.partitions.size());
    for (const Manifest::Partition& partition : manifest.partitions) positions.push_back(partition.log_position);
    index::SeriesIndex index;
    Log log(env_, layout_.log());
    Check(
        [&] {
          ReplayLog(log, positions, /*repair=*/false, index, pool_, [](auto /*batches*/) {});
          return log.bytes();
        },
        0);
    result_.files += log.segments();
  }

  void CheckLiveWindows() {
    if (!env_.Exists(layout_.live())) return;
    Check([&] {
      const LiveWindows live(options_, nullptr);
      result_.files += live.log_segments();
      return live.log_bytes() + env_.SizeOf(layout_.live_checkpoint()).value_or(0);
    });
  }

  void CheckBlocks(const Manifest& manifest) {
    for (uint32_t partition = 0; partition < manifest.partitions.size(); ++partition) {
      const std::vector<uint64_t>& numbers = manifest.partitions[partition].blocks;
      pool_.ParallelFor(numbers.size(), [&](size_t i) {
        Check([&] {
          const OpenedBlock block(env_, Present(layout_.BlockPath(numbers[i])), numbers[i]);
          if (block.stored.partition != partition) {
            FailDamaged(fmt::format("{} is not the block that the manifest lists", block.path.string()));
          }
          block.VerifyChunks();
          return block.file->bytes().size();
        });
      });
    }
  }

  void CheckDays(const Manifest& manifest) {
    const std::string location =
        options_.cold.empty() ? manifest.cold_location : ListedLocation(layout_, options_.cold);
    const auto objects = OpenColdStore(env_, layout_, location);
    for (const ColdDay& day : manifest.days) {
      std::optional<DayListReader> list;
      DayContents contents;
      Check([&] {
        contents = list.emplace(env_, Present(layout_.DayListPath(day.number))).Contents();
        for (const DayContents::Metric& metric : contents.metrics) {
          if (Covers(day.totals.times, metric.totals.times)) continue;
          FailDamaged(
              fmt::format("{} is not the day that the manifest lists", layout_.DayListPath(day.number).string()));
        }
        return list->bytes().size();
      });
      pool_.ParallelFor(contents.metrics.size(), [&](size_t i) {
        MetricDay metric;
        Check(
            [&] {
              metric = list->Read(contents.metrics[i]);
              return 0;
            },
            0);
        pool_.ParallelFor(metric.files.size(), [&](size_t file) {
          Check([&] {
            CheckColdFile(*objects, metric.files[file]);
            return metric.files[file].bytes;
          });
        });
      });
    }
  }

  const Options& options_;
  Env& env_;
  Layout layout_;
  ThreadPool pool_;
  std::mutex mutex_;
  Verification result_;
};

}  // namespace

Verification VerifyFolder(Options options) {
  options.read_only = true;
  return Verifier(options).Run();
}

}  // namespace kiln::storage

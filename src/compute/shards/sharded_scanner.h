#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "compute/accelerator.h"
#include "compute/scan_input.h"
#include "compute/shard_backend.h"
#include "compute/shards/shard_rows.h"

namespace kiln::compute {

inline constexpr int64_t kNeverMs = INT64_MAX;

// The scans of one query over several shards. They run side by side, each on its shard's GPU, or on the CPU where that
// lacks the data or fails. Their results come together on one GPU, the leader, which runs the rest of the query.
// Not thread-safe.
class ShardedScanner {
 public:
  // A store at one moment.
  struct Stored {
    // Without series. Each partition's pointers in `on_device` are to its own shard's GPU.
    ScanInput on_host;
    ScanInput on_device;
    // By shard: its GPU has every sample from this time on. Some shard's is not kNeverMs.
    std::vector<int64_t> on_device_from_ms;
    // Called before the CPU reads these times, by one thread at a time.
    std::function<void(TimeRange)> before_reading;
  };

  // What the CPU did in a scan.
  struct CpuWork {
    ScanCounts counts;
    double seconds = 0;
    uint64_t windows = 0;  // Rows times steps.
  };

  // Borrows `accelerator`, `cpu` and what `stored` points to.
  ShardedScanner(ShardedAccelerator& accelerator, ShardBackend& cpu, Stored stored, const QueryLimits& limits);

  ShardBackend& leader() { return *shards_[leader_].backend; }

  // As the leader's Scan would be, if it had all the data. Throws gpu::DeviceError only if the leader fails.
  Matrix Scan(std::span<const SeriesView> series, const ScanSpec& spec, ScanCounts& counts, CpuWork& cpu_work);

 private:
  struct Shard {
    // Of scans that threw, as their copies may still be under way. Before the back end, which waits for those.
    std::vector<std::shared_ptr<SeriesView>> held_views;
    std::unique_ptr<ShardBackend> backend;  // From its first scan on.
  };

  // One shard's share of a scan.
  struct Part {
    uint32_t shard = 0;
    ShardRows rows;
    ScanSpec spec;
    Matrix matrix;
    std::optional<uint32_t> holder;  // The shard whose GPU has the matrix. Empty if it is in RAM.
    ScanCounts counts;
    CpuWork cpu_work;
  };

  std::vector<Part> ScanParts(const RowDealer& dealer, std::span<const uint32_t> shards, const ScanSpec& spec);
  void ScanPart(Part& part);
  void ScanOnGpu(Part& part, uint32_t first_step);
  Matrix ScanOnCpu(Part& part, uint32_t end_step);
  void HandToCpu(Part& part, const gpu::DeviceError& error);

  bool GatherWithNccl(std::span<Part> parts);
  void GatherOnHost(std::span<Part> parts, bool spares_leader);
  void MoveToLeader(Part& part);
  Matrix Assemble(std::span<Part> parts, size_t rows);
  std::optional<Matrix> Merge(std::span<Part> parts, const ScanSpec& spec);

  ShardedAccelerator& accelerator_;
  ShardBackend& cpu_;
  std::mutex cpu_mutex_;  // For the shards' threads. One scan there takes all cores anyway.
  Stored stored_;
  QueryLimits limits_;
  std::vector<Shard> shards_;
  uint32_t leader_;
};

}  // namespace kiln::compute

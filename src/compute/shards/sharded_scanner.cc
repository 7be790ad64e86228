#include "compute/shards/sharded_scanner.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "base/time.h"
#include "compute/series_walk.h"
#include "compute/shards/sharded_accelerator.h"
#include "gpu/trace.h"

namespace kiln::compute {
namespace {

// A leader that fails takes the whole query to the CPU, so it is the usable GPU that has failed least.
uint32_t ChooseLeader(Accelerator& accelerator, std::span<const int64_t> on_device_from_ms) {
  const auto faults = [&](uint32_t shard) {
    return std::pair(on_device_from_ms[shard] == kNeverMs, accelerator.shard(shard).device().failures());
  };
  uint32_t leader = 0;
  for (uint32_t shard = 1; shard < accelerator.shards(); ++shard) {
    if (faults(shard) < faults(leader)) leader = shard;
  }
  return leader;
}

std::span<const double> CellsInRam(const Matrix& matrix) { return {matrix.cells.get(), matrix.rows * matrix.steps}; }

}  // namespace

ShardedScanner::ShardedScanner(ShardedAccelerator& accelerator, ShardBackend& cpu, Stored stored,
                               const QueryLimits& limits)
    : accelerator_(accelerator),
      cpu_(cpu),
      stored_(std::move(stored)),
      limits_(limits),
      shards_(accelerator.shards()),
      leader_(ChooseLeader(accelerator, stored_.on_device_from_ms)) {
  shards_[leader_].backend = accelerator.shard(leader_).NewBackend(limits);
}

Matrix ShardedScanner::Scan(std::span<const SeriesView> series, const ScanSpec& spec, ScanCounts& counts,
                            CpuWork& cpu_work) {
  const gpu::Trace trace("scan shards");
  const RowDealer dealer(series, stored_.on_host.partitions.size(), accelerator_);
  std::vector<uint32_t> shards;
  for (uint32_t shard = 0; shard < shards_.size(); ++shard) {
    if (dealer.RowsOf(shard) > 0) shards.push_back(shard);
  }
  if (shards.empty()) return leader().Scan({}, spec, counts);

  std::vector<Part> parts;
  std::optional<Matrix> result;
  if (spec.grouping == nullptr || shards.size() == 1) {
    parts = ScanParts(dealer, shards, spec);
    result = Assemble(parts, spec.grouping == nullptr ? series.size() : spec.grouping->groups());
  } else if (spec.aggregation != Aggregation::kFirst) {
    ScanSpec to_states = spec;
    to_states.aggregation = StateOf(spec.aggregation);
    parts = ScanParts(dealer, shards, to_states);
    result = Merge(parts, spec);
  }
  if (!result) {
    ScanSpec by_row = spec;
    by_row.grouping = nullptr;
    parts = ScanParts(dealer, shards, by_row);
    result = leader().Aggregate(Assemble(parts, series.size()), *spec.grouping, spec.aggregation);
  }

  for (const Part& part : parts) {
    counts.Add(part.counts);
    cpu_work.counts.Add(part.cpu_work.counts);
    cpu_work.seconds += part.cpu_work.seconds;
    cpu_work.windows += part.cpu_work.windows;
    ShardedAccelerator::Scans& scans = accelerator_.scans(part.shard);
    ++(part.cpu_work.windows == uint64_t{part.rows.rows} * spec.windows.steps ? scans.on_cpu : scans.on_gpu);
  }
  return *result;
}

std::vector<ShardedScanner::Part> ShardedScanner::ScanParts(const RowDealer& dealer, std::span<const uint32_t> shards,
                                                            const ScanSpec& spec) {
  std::vector<Part> parts(shards.size());
  accelerator_.pool().ParallelFor(parts.size(), [&](size_t i) {
    Part& part = parts[i] = {shards[i], dealer.Deal(shards[i], spec.grouping), spec};
    if (spec.grouping != nullptr) part.spec.grouping = &part.rows.grouping;
    ScanPart(part);
  });
  return parts;
}

void ShardedScanner::ScanPart(Part& part) {
  const Windows& windows = part.spec.windows;
  const int64_t from_ms = stored_.on_device_from_ms[part.shard];
  const uint32_t first = FirstWhere(0, windows.steps, [&](uint32_t step) { return windows[step].min_ms >= from_ms; });
  if (first == windows.steps) {
    part.matrix = ScanOnCpu(part, windows.steps);
    return;
  }
  try {
    ScanOnGpu(part, first);
  } catch (const gpu::DeviceError& error) {
    HandToCpu(part, error);
  }
}

// Each card's hot tier has its own bytes, and so its own beginning.
void ShardedScanner::ScanOnGpu(Part& part, uint32_t first_step) {
  auto& [held_views, backend] = shards_[part.shard];
  if (!backend) backend = accelerator_.shard(part.shard).NewBackend(limits_);
  held_views.push_back(part.rows.views);
  part.matrix = backend->Scan({part.rows.series(), stored_.on_device.partitions, stored_.on_device.segments},
                              part.spec.Part(first_step, part.spec.windows.steps), part.counts);
  held_views.pop_back();
  part.holder = part.shard;
  if (first_step == 0) return;
  const Matrix early = ScanOnCpu(part, first_step);
  part.matrix = backend->JoinSteps(backend->Upload(CellsInRam(early), early.steps), part.matrix);
}

Matrix ShardedScanner::ScanOnCpu(Part& part, uint32_t end_step) {
  const gpu::Trace trace("scan on the CPU");
  const ScanSpec spec = part.spec.Part(0, end_step);
  const std::lock_guard lock(cpu_mutex_);
  const Stopwatch stopwatch;
  stored_.before_reading(spec.windows.Extent());
  part.cpu_work = {.windows = uint64_t{part.rows.rows} * end_step};
  Matrix matrix =
      cpu_.Scan({part.rows.series(), stored_.on_host.partitions, stored_.on_host.segments}, spec, part.cpu_work.counts);
  part.cpu_work.seconds = stopwatch.Seconds();
  return matrix;
}

// For the rest of the query.
void ShardedScanner::HandToCpu(Part& part, const gpu::DeviceError& error) {
  static RareWarning warning;
  warning.Log(fmt::format("a query scans shard {} on the CPU: {}", part.shard, error.what()));
  stored_.on_device_from_ms[part.shard] = kNeverMs;
  part.counts = {};
  part.holder.reset();
  part.matrix = ScanOnCpu(part, part.spec.windows.steps);
}

// If it succeeds, no GPU but the leader holds a part.
bool ShardedScanner::GatherWithNccl(std::span<Part> parts) {
  gpu::NcclGroup* const nccl = accelerator_.nccl();
  if (nccl == nullptr) return false;
  std::vector<std::pair<Part*, Matrix>> arrivals;
  std::vector<gpu::NcclGroup::Piece> pieces;
  for (Part& part : parts) {
    if (!part.holder || part.holder == leader_) continue;
    try {
      shards_[part.shard].backend->Wait();
    } catch (const gpu::DeviceError& error) {
      HandToCpu(part, error);
      continue;
    }
    const Matrix& room = arrivals.emplace_back(&part, leader().Reserve(part.matrix.rows, part.matrix.steps)).second;
    pieces.push_back({part.shard, part.matrix.cells.get(), room.cells.get(), room.rows * room.steps * sizeof(double)});
  }
  if (pieces.empty()) return false;
  leader().Wait();
  if (!nccl->Gather(leader_, pieces)) return false;
  for (auto& [part, room] : arrivals) {
    part->matrix = std::move(room);
    part->holder = leader_;
  }
  ++accelerator_.merges().with_nccl;
  return true;
}

void ShardedScanner::GatherOnHost(std::span<Part> parts, bool spares_leader) {
  const auto moves = [&](const Part& part) { return part.holder && !(spares_leader && part.holder == leader_); };
  // A download counts against no budget, so the CPU's is charged for it. That memory is never touched.
  std::vector<Matrix> charges(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    if (moves(parts[i])) charges[i] = cpu_.Reserve(parts[i].matrix.rows, parts[i].matrix.steps);
  }
  accelerator_.pool().ParallelFor(parts.size(), [&](size_t i) {
    Part& part = parts[i];
    if (!moves(part)) return;
    try {
      const auto held = std::make_shared<std::pair<HostMatrix, Matrix>>(
          shards_[part.shard].backend->Download(part.matrix), std::move(charges[i]));
      part.matrix.cells = {held, const_cast<double*>(held->first.cells.get())};
      part.holder.reset();
    } catch (const gpu::DeviceError& error) {
      charges[i] = {};
      HandToCpu(part, error);
    }
  });
  ++accelerator_.merges().on_host;
}

void ShardedScanner::MoveToLeader(Part& part) {
  if (part.holder) return;
  Matrix uploaded = leader().Upload(CellsInRam(part.matrix), part.matrix.steps);
  leader().Wait();  // What was downloaded is pinned, and so is read only now.
  part.matrix = std::move(uploaded);
  part.holder = leader_;
}

// Each row of the result is one part's.
Matrix ShardedScanner::Assemble(std::span<Part> parts, size_t rows) {
  if (parts.size() == 1 && parts.front().holder == leader_) return std::exchange(parts.front().matrix, {});
  Matrix whole = leader().Reserve(rows, parts.front().matrix.steps);
  if (!GatherWithNccl(parts)) GatherOnHost(parts, /*spares_leader=*/true);
  for (Part& part : parts) {
    MoveToLeader(part);
    leader().PutRows(std::exchange(part.matrix, {}), part.rows.places, whole);
  }
  return whole;
}

// In the order of the shards, on the leader as on the host, so that the same bits come out of either.
std::optional<Matrix> ShardedScanner::Merge(std::span<Part> parts, const ScanSpec& spec) {
  const bool on_leader = GatherWithNccl(parts);
  if (!on_leader) GatherOnHost(parts, /*spares_leader=*/false);
  std::vector<Matrix> states;
  std::vector<uint32_t> group_of_state;
  for (Part& part : parts) {
    if (on_leader) MoveToLeader(part);
    states.push_back(std::exchange(part.matrix, {}));
    group_of_state.insert(group_of_state.end(), part.rows.places.begin(), part.rows.places.end());
  }
  ShardBackend& merger = on_leader ? leader() : cpu_;
  const Matrix joined = merger.JoinRows(std::exchange(states, {}));
  std::optional<Matrix> merged = merger.MergeStates(
      joined, Grouping::From(group_of_state, static_cast<uint32_t>(spec.grouping->groups())), spec.aggregation);
  if (merged && !on_leader) return leader().Upload(CellsInRam(*merged), merged->steps);
  return merged;
}

}  // namespace kiln::compute

#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "compute/bins/bin_jobs.h"
#include "compute/memory_budget.h"
#include "gpu/device.h"

namespace kiln::compute {

// A ring in a GPU's memory. Events go through two lanes, each a stream with a pinned buffer, so that one part is copied
// while the one before is binned. `Grid` is a stream, as for GridBackend, which can also run a BinJob.
template <typename Grid>
class GridBinRing : public BinRing {
 public:
  // Borrows `device`.
  template <typename GridArgument>
  GridBinRing(gpu::Device& device, uint32_t slots, GridArgument& argument)
      : device_(device), slots_(slots), lanes_{Lane{nullptr, Grid(argument)}, Lane{nullptr, Grid(argument)}} {}

  void Reserve(uint32_t groups) override {
    if (groups > capacity_) {
      std::vector<uint32_t> old_groups(groups_);
      std::iota(old_groups.begin(), old_groups.end(), 0);
      const BinRange all = {0, slots_};
      const std::vector<Bin> contents = Read(old_groups, all);
      capacity_ = std::bit_ceil(groups);
      words_ = device_.Allocate(size_t{capacity_} * slots_ * sizeof(Bin) / sizeof(uint64_t));
      Run(capacity_, slots_, ClearBinsJob{View(all)});
      Write(all, contents);
    }
    groups_ = std::max(groups_, groups);
  }

  void Add(const BinEvents& events) override {
    [[maybe_unused]] const auto trace = Grid::Trace("bin events");
    for (size_t first = 0; first < events.values.size(); first += kLaneEvents) {
      const size_t count = std::min(kLaneEvents, events.values.size() - first);
      Lane& lane = lanes_[turn_++ % lanes_.size()];
      Wait(lane);
      if (!lane.on_device) {
        lane.staged = device_.BorrowPinned(kLaneEvents * kEventBytes);
        if (!lane.staged) lane.staged = AllocateRam(kLaneEvents * kEventBytes);
        lane.on_device = lane.grid.Allocate(kLaneEvents * kEventBytes);
      }
      auto* const values = static_cast<double*>(lane.staged.get());
      auto* const groups = reinterpret_cast<uint32_t*>(values + count);
      std::copy_n(&events.values[first], count, values);
      std::copy_n(&events.offsets_ms[first], count, std::copy_n(&events.groups[first], count, groups));
      lane.is_busy = true;
      lane.grid.CopyIn(lane.on_device.get(), values, count * kEventBytes);

      const auto* const device_values = static_cast<const double*>(lane.on_device.get());
      const auto* const device_groups = reinterpret_cast<const uint32_t*>(device_values + count);
      lane.grid.AddToBins(BinJob<EventColumns>{{device_groups, device_groups + count, device_values},
                                               static_cast<uint32_t>(count),
                                               View(events.bins),
                                               groups_,
                                               events.bins.count,
                                               events.bin_ms});
    }
  }

  std::vector<Bin> Read(std::span<const uint32_t> groups, BinRange bins) override {
    std::vector<Bin> result(groups.size() * bins.count);
    if (result.empty()) return result;
    const size_t bytes = result.size() * sizeof(Bin);
    const std::shared_ptr<void> rows = Upload(groups);
    const std::shared_ptr<void> gathered = grid().Allocate(bytes);
    Run(groups.size(), bins.count,
        ReadBinsJob{View(bins), static_cast<const uint32_t*>(rows.get()), bins.count,
                    static_cast<Bin*>(gathered.get())});
    const std::shared_ptr<const void> copy = grid().CopyOut(gathered.get(), bytes);
    std::memcpy(result.data(), copy.get(), bytes);
    return result;
  }

  void Write(BinRange bins, std::span<const Bin> contents) override {
    if (contents.empty()) return;
    const std::shared_ptr<void> copy = Upload(contents);
    Run(contents.size() / bins.count, bins.count,
        WriteBinsJob{View(bins), static_cast<const Bin*>(copy.get()), bins.count});
  }

  void Clear(BinRange bins) override {
    if (groups_ > 0) Run(groups_, bins.count, ClearBinsJob{View(bins)});
  }

 private:
  static constexpr size_t kLaneEvents = 64 << 10;
  static constexpr size_t kEventBytes = sizeof(double) + 2 * sizeof(uint32_t);

  struct Lane {
    std::shared_ptr<void> staged;  // Before the stream, so that it outlives the copies.
    Grid grid;
    std::shared_ptr<void> on_device;
    bool is_busy = false;
  };

  Grid& grid() { return lanes_.front().grid; }
  RingView View(BinRange bins) const { return {reinterpret_cast<Bin*>(words_.get()), slots_, bins}; }

  template <typename T>
  std::shared_ptr<void> Upload(std::span<const T> items) {
    std::shared_ptr<void> copy = grid().Allocate(items.size_bytes());
    grid().CopyIn(copy.get(), items.data(), items.size_bytes());
    return copy;
  }

  void Wait(Lane& lane) {
    if (std::exchange(lane.is_busy, false)) lane.grid.Wait();
  }

  // Alone: after all binning so far, and before any more.
  template <typename Job>
  void Run(size_t rows, size_t columns, const Job& job) {
    for (Lane& lane : lanes_) Wait(lane);
    grid().Map(rows, columns, job);
    grid().Wait();
  }

  gpu::Device& device_;
  uint32_t slots_;
  uint32_t groups_ = 0;
  uint32_t capacity_ = 0;
  gpu::DeviceWords words_;  // Before the lanes, so that it outlives their kernels.
  std::array<Lane, 2> lanes_;
  size_t turn_ = 0;
};

}  // namespace kiln::compute

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compute/cuda/scan_jobs.h"
#include "compute/panes.h"

namespace kiln::compute {

// The blocks of a scan: one for each tile, or only for the tiles within each band's life.
class TileBlocks {
 public:
  // `lives` is by band, or empty.
  TileBlocks(const ScanTiling& tiling, std::span<const StepSpan> lives) : tiles_(tiling.tiles) {
    for (uint32_t band = 0; band < lives.size(); ++band) {
      const auto [first, end] = lives[band];
      for (uint32_t step = first; step < end; step += tiling.tile_steps) {
        listed_.push_back({band, step, std::min(end, step + tiling.tile_steps)});
      }
      firsts_.push_back(listed_.size());
    }
  }

  // Of the bands before `band`.
  size_t CountBefore(uint32_t band) const { return firsts_.size() == 1 ? size_t{band} * tiles_ : firsts_[band]; }
  // As ScanTiling has it.
  const std::vector<Tile>& listed() const { return listed_; }

 private:
  uint32_t tiles_;
  std::vector<Tile> listed_;
  std::vector<size_t> firsts_ = {0};
};

// For each life, the panes that the sweeps of its steps read.
inline std::vector<StepSpan> PanesOfLives(const PanePlan& plan, std::span<const StepSpan> lives) {
  const auto sweep_of = [&](uint32_t step) {
    return *std::ranges::upper_bound(plan.sweeps, step, {}, &Sweep::end_step);
  };
  std::vector<StepSpan> panes(lives.size());
  std::ranges::transform(lives, panes.begin(), [&](StepSpan life) -> StepSpan {
    if (life.first >= life.end) return {};
    return {plan.spans[sweep_of(life.first).first_step].first, plan.spans[sweep_of(life.end - 1).end_step - 1].end};
  });
  return panes;
}

}  // namespace kiln::compute

#include "storage/erasure.h"

#include <algorithm>

#include "storage/window.h"

namespace kiln::storage {
namespace {

struct Doomed {
  std::vector<uint32_t> series;  // Ascending.
  TimeRange range;

  bool Touches(const Block& block) const {
    const compute::RunLookup runs = block.runs().lookup();
    return range.Overlaps(block.times()) &&
           std::ranges::any_of(series, [&](uint32_t id) { return !runs.Find(id).empty(); });
  }
};

Rewrite RewriteWithout(Rewrite merge, std::shared_ptr<const std::vector<Doomed>> all) {
  merge.plan.read = [read = std::move(merge.plan.read), all = std::move(all)](uint32_t id, Samples& samples) {
    read(id, samples);
    for (const Doomed& doomed : *all) {
      if (std::ranges::binary_search(doomed.series, id)) EraseRange(samples, doomed.range);
    }
  };
  return merge;
}

void PlanHiding(const std::shared_ptr<const Block>& block, std::span<const Doomed> all, Erasure& erasure) {
  std::vector<uint32_t> hidden;
  for (const Doomed& doomed : all) {
    if (!doomed.Touches(*block)) continue;
    std::ranges::set_intersection(doomed.series, block->runs().Series(), std::back_inserter(hidden));
  }
  std::ranges::sort(hidden);
  if (!hidden.empty()) erasure.hidings.push_back({block, std::move(hidden)});
}

}  // namespace

Erasure PlanErasure(const Version& version, const index::SeriesIndex& index,
                    std::span<const compute::Selection> selections) {
  const auto all = std::make_shared<std::vector<Doomed>>();
  for (const auto& [matchers, range] : selections) all->push_back({index.Select(matchers), range});
  const auto is_cut = [&](const PlacedBlock& placed) {
    return std::ranges::any_of(*all, [&](const Doomed& doomed) {
      return !Covers(doomed.range, placed.block->times()) && doomed.Touches(*placed.block);
    });
  };
  Erasure erasure;
  version.ForEachWindow([&](std::span<const PlacedBlock> blocks) {
    if (std::ranges::any_of(blocks, is_cut)) {
      erasure.rewrites.push_back(RewriteWithout(PlanMerge(blocks), all));
    } else {
      for (const PlacedBlock& placed : blocks) PlanHiding(placed.block, *all, erasure);
    }
  });
  return erasure;
}

}  // namespace kiln::storage

#include "columnar/series_order.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <numeric>

#include "model/labels.h"

namespace kiln::columnar {

std::vector<uint32_t> ClusteredOrder(std::span<const std::string_view> label_keys) {
  absl::flat_hash_map<std::string_view, absl::flat_hash_set<std::string_view>> values;
  for (const std::string_view key : label_keys) {
    ForEachLabel(key, [&](Label label) { values[label.name].insert(label.value); });
  }
  using RankedLabel = std::pair<size_t, Label>;
  std::vector<std::vector<RankedLabel>> ranked(label_keys.size());
  for (size_t i = 0; i < ranked.size(); ++i) {
    ForEachLabel(label_keys[i], [&](Label label) { ranked[i].emplace_back(values[label.name].size(), label); });
    std::ranges::sort(ranked[i]);
  }
  std::vector<uint32_t> order(label_keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t left, uint32_t right) { return ranked[left] < ranked[right]; });
  return order;
}

}  // namespace kiln::columnar

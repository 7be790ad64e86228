#include "model/grouping.h"

#include <algorithm>
#include <numeric>

#include "base/host_device.h"
#include "base/thread_pool.h"

namespace kiln {
namespace {

// Neighbouring rows mostly share their group, as the GPUs of a host do, and counting them one by one would make each
// step wait for the last one's store.
template <typename Visit>
void ForEachRun(std::span<const uint32_t> group_of_row, Visit&& visit) {
  for (uint32_t first = 0, end = 0; first < group_of_row.size(); first = end) {
    const uint32_t group = group_of_row[first];
    while (end < group_of_row.size() && group_of_row[end] == group) ++end;
    visit(group, first, end);
  }
}

}  // namespace

Grouping Grouping::From(std::span<const uint32_t> group_of_row, uint32_t groups) {
  Grouping grouping{.rows = std::vector<uint32_t>(group_of_row.size()), .begins = std::vector<uint32_t>(groups + 1)};
  const std::span begins(grouping.begins);
  ForEachRun(group_of_row, [&](uint32_t group, uint32_t first, uint32_t end) { begins[group + 1] += end - first; });
  std::partial_sum(begins.begin(), begins.end(), begins.begin());
  std::vector<uint32_t> next = grouping.begins;
  ForEachRun(group_of_row, [&](uint32_t group, uint32_t first, uint32_t end) {
    uint32_t* const rows = &grouping.rows[next[group]];
    std::iota(rows, rows + (end - first), first);
    next[group] += end - first;
  });
  return grouping;
}

Grouping Grouping::Merge(std::span<const Grouping> pieces, std::span<const uint32_t> group_of, uint32_t groups,
                         std::vector<uint32_t> room, ThreadPool& pool) {
  Grouping merged{.rows = std::move(room), .begins = std::vector<uint32_t>(groups + 1)};
  std::vector<size_t> first_of_piece;
  std::vector<uint32_t> offsets;  // Within the merged group.
  offsets.reserve(group_of.size());
  for (const Grouping& piece : pieces) {
    first_of_piece.push_back(offsets.size());
    for (size_t group = 0; group < piece.groups(); ++group) {
      uint32_t& count = merged.begins[group_of[offsets.size()] + 1];
      offsets.push_back(count);
      count += piece.RowsOf(group).size();
    }
  }
  std::partial_sum(merged.begins.begin(), merged.begins.end(), merged.begins.begin());
  // Copying is so quick that a thread must have several pieces to be worth waking.
  constexpr size_t kPiecesPerTask = 16;
  pool.ParallelFor(CeilDiv(pieces.size(), kPiecesPerTask), [&](size_t task) {
    for (size_t i = task * kPiecesPerTask; i < std::min(pieces.size(), (task + 1) * kPiecesPerTask); ++i) {
      for (size_t group = 0, at = first_of_piece[i]; group < pieces[i].groups(); ++group, ++at) {
        std::ranges::copy(pieces[i].RowsOf(group), &merged.rows[merged.begins[group_of[at]] + offsets[at]]);
      }
    }
  });
  return merged;
}

std::vector<uint32_t> Grouping::FirstRows() const {
  std::vector<uint32_t> first(groups());
  for (size_t group = 0; group < first.size(); ++group) first[group] = rows[begins[group]];
  return first;
}

std::vector<uint32_t> Grouping::GroupOfEachRow() const {
  std::vector<uint32_t> group_of_row(rows.size());
  for (uint32_t group = 0; group < groups(); ++group) {
    for (const uint32_t row : RowsOf(group)) group_of_row[row] = group;
  }
  return group_of_row;
}

}  // namespace kiln

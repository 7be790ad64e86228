#include "model/grouping.h"

#include <algorithm>
#include <numeric>

#include "base/host_device.h"
#include "base/thread_pool.h"

namespace kiln {
namespace {

// Calls `visit(part, row)` for each row. The parts are stretches of the rows, and take turns.
template <uint32_t kParts, typename Visit>
void ForEachRowInParts(size_t rows, Visit&& visit) {
  const auto part_rows = static_cast<uint32_t>(rows / kParts);
  for (uint32_t i = 0; i < part_rows; ++i) {
    for (uint32_t part = 0; part < kParts; ++part) visit(part, part * part_rows + i);
  }
  for (uint32_t row = kParts * part_rows; row < rows; ++row) visit(kParts - 1, row);
}

// A counting sort, with a counter for each group in each part.
template <uint32_t kParts>
Grouping GroupInParts(std::span<const uint32_t> group_of_row, uint32_t groups) {
  Grouping grouping{.rows = std::vector<uint32_t>(group_of_row.size()), .begins = std::vector<uint32_t>(groups + 1)};
  std::vector<uint32_t> counters(size_t{groups} * kParts);
  const auto counter = [&](uint32_t part, uint32_t row) -> uint32_t& {
    return counters[size_t{group_of_row[row]} * kParts + part];
  };
  ForEachRowInParts<kParts>(group_of_row.size(), [&](uint32_t part, uint32_t row) { ++counter(part, row); });
  std::exclusive_scan(counters.begin(), counters.end(), counters.begin(), 0U);
  for (size_t group = 0; group < groups; ++group) grouping.begins[group] = counters[group * kParts];
  grouping.begins[groups] = static_cast<uint32_t>(group_of_row.size());
  ForEachRowInParts<kParts>(group_of_row.size(),
                            [&](uint32_t part, uint32_t row) { grouping.rows[counter(part, row)++] = row; });
  return grouping;
}

}  // namespace

// With few groups, neighbouring rows share a counter, and in one part each step would wait for the last one's store.
Grouping Grouping::From(std::span<const uint32_t> group_of_row, uint32_t groups) {
  return groups < group_of_row.size() / 16 ? GroupInParts<4>(group_of_row, groups)
                                           : GroupInParts<1>(group_of_row, groups);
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

#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "compute/jobs/map_jobs.h"

// The map jobs of the GPU alone. The CPU does this work a row or a group at a time.
namespace kiln::compute {

struct CombineJob {
  Arithmetic op;
  PickedRows left;
  PickedRows right;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    result[row][step] = Calculate(op, left[row][step], right[row][step]);
  }
};

struct ApplyJob {
  CellFunction function;
  Table<const double> source;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    result[row][step] = Calculate(function, source[row][step]);
  }
};

struct MarkRowsJob {
  Table<const double> source;
  uint8_t* has_value;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    if (!IsAbsent(source[row][step])) Raise(has_value + row);
  }
};

// Larger groups are left to a whole block of threads.
inline constexpr uint32_t kThreadRowsMax = 32;

struct QuantileJob {
  GroupedMatrix source;
  const double* q;
  Table<double> result;

  // Of the group's rows, it takes every `stride`th from `first` on.
  KILN_HOST_DEVICE Split SplitAt(double pivot, uint32_t group, uint32_t step, uint32_t first, uint32_t stride) const {
    Split split;
    for (uint32_t at = source.begins[group] + first; at < source.begins[group + 1]; at += stride) {
      split.Add(source.table[source.rows[at]][step], pivot);
    }
    return split;
  }

  KILN_HOST_DEVICE void operator()(uint32_t group, uint32_t step) const {
    if (source.begins[group + 1] - source.begins[group] <= kThreadRowsMax) FindAlone(group, step);
  }

  KILN_HOST_DEVICE void FindAlone(uint32_t group, uint32_t step) const {
    result[group][step] = QuantileOf(q[step], [&](double pivot) { return SplitAt(pivot, group, step, 0, 1); });
  }
};

struct SequentialSumJob {
  GroupedMatrix source;
  bool mean;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t group, uint32_t step) const {
    SequentialSum sum(mean);
    for (uint32_t at = source.begins[group]; at < source.begins[group + 1]; ++at) {
      const double cell = source.table[source.rows[at]][step];
      if (!IsAbsent(cell)) sum.Add(cell);
    }
    result[group][step] = sum.Result();
  }
};

// Top-k first finds, for each group and step, a cutoff that exactly the k best ranks stay below.
struct CutoffJob {
  GroupedMatrix source;
  const uint32_t* k;
  bool largest;
  Table<Rank> cutoffs;

  KILN_HOST_DEVICE Rank RankAt(uint32_t at, uint32_t step) const {
    return RankOf(source.table[source.rows[at]][step], source.rows[at], largest);
  }

  KILN_HOST_DEVICE void operator()(uint32_t group, uint32_t step) const {
    if (source.begins[group + 1] - source.begins[group] <= kThreadRowsMax) FindAlone(group, step);
  }

  KILN_HOST_DEVICE void FindAlone(uint32_t group, uint32_t step) const {
    const uint32_t begin = source.begins[group];
    const uint32_t end = source.begins[group + 1];
    Rank cutoff = k[step] >= end - begin ? ~Rank{0} : 0;
    for (uint32_t kept = 0; k[step] < end - begin && kept < k[step]; ++kept) {
      Rank next = ~Rank{0};
      for (uint32_t at = begin; at < end; ++at) {
        const Rank rank = RankAt(at, step);
        if (rank >= cutoff && rank < next) next = rank;
      }
      cutoff = next + 1;
    }
    cutoffs[group][step] = cutoff;
  }
};

struct KeepTopJob {
  Table<const double> source;
  const uint32_t* group_of_row;
  bool largest;
  Table<Rank> cutoffs;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const {
    const double cell = source[row][step];
    result[row][step] = RankOf(cell, row, largest) < cutoffs[group_of_row[row]][step] ? cell : Absent();
  }
};

}  // namespace kiln::compute

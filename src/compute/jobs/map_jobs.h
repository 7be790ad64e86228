#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/host_device.h"
#include "codec/chunk.h"
#include "compute/cell_math.h"

// Jobs in which each thread works alone, on one place of a rows × columns grid. Both back ends run these.
namespace kiln::compute {

// Sets a flag that other threads may set too.
KILN_HOST_DEVICE inline void Raise(uint8_t* flag) {
#ifdef __CUDA_ARCH__
  *flag = 1;
#else
  __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
#endif
}

template <typename T>
struct Table {
  T* cells;
  size_t columns;

  KILN_HOST_DEVICE T* operator[](size_t row) const { return cells + row * columns; }
};

// Rows of a matrix, picked as an Operand says.
struct PickedRows {
  Table<const double> table;
  size_t table_rows;
  const uint32_t* rows;

  KILN_HOST_DEVICE const double* operator[](size_t row) const { return table[OperandRow(rows, table_rows, row)]; }
};

struct CopyJob {
  PickedRows source;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const { result[row][step] = source[row][step]; }
};

struct RepeatJob {
  const double* source;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const { result[row][step] = source[row]; }
};

template <typename T>
struct FillJob {
  T value;
  Table<T> result;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t column) const { result[row][column] = value; }
};

// Describes the rows of a matrix as chunks of plain floats, in which an absent cell is a stale marker.
struct DescribeRowsJob {
  Steps times;
  uint32_t chunk_samples;
  uint32_t cells_at;  // In words from the start of the directory.
  Table<codec::Chunk> directory;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t index) const {
    const uint32_t first = index * chunk_samples;
    const uint32_t count = std::min(chunk_samples, times.count - first);
    directory[row][index] = {.first_ms = times[first],
                             .span_ms = static_cast<uint32_t>((count - 1) * times.step_ms),
                             .payload = cells_at + row * times.count + first,
                             .count = static_cast<uint16_t>(count),
                             .encoding = codec::Encoding::kFloat64};
  }
};

struct GroupedMatrix {
  Table<const double> table;
  const uint32_t* rows;
  const uint32_t* begins;
};

}  // namespace kiln::compute

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/sample.h"

// Samples as Parquet, in the schema of docs/format/parquet.md. No Arrow header shows through.
namespace kiln::columnar {

// In each file's footer.
inline constexpr std::string_view kVersionKey = "kiln.format_version";
inline constexpr int kFormatVersion = 1;

// Of a row group that RowGroupDecoder reads.
inline constexpr uint32_t kRowGroupRowsMax = 1 << 22;

// Takes a file's bytes, front to back. What it throws reaches the writer's caller unchanged.
using Output = std::function<void(std::string_view bytes)>;

// Where a row group's times and values lie, one right after the other, so that they can be read without the footer.
struct RowGroup {
  uint64_t offset = 0;
  uint32_t time_bytes = 0;
  uint32_t value_bytes = 0;
  uint32_t rows = 0;
  uint32_t checksum = 0;  // The CRC-32C of those bytes.

  uint64_t bytes() const { return uint64_t{time_bytes} + value_bytes; }
  friend bool operator==(const RowGroup&, const RowGroup&) = default;
};

// Holds one row group in memory. Every value keeps its bits. Not thread-safe.
class ParquetWriter {
 public:
  // `label_names` lists every label that a series will have, without `__name__`.
  ParquetWriter(Output output, std::vector<std::string> label_names);
  ~ParquetWriter();

  // Adds rows of one series to the open row group. Copies its arguments.
  void Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
           std::span<const double> values);
  // The group must have rows.
  RowGroup EndRowGroup();
  // Writes the footer. No row group may be open.
  void Finish();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

// Keeps its buffers from one row group to the next, since their page faults would cost more than decoding.
class RowGroupDecoder {
 public:
  RowGroupDecoder();
  ~RowGroupDecoder();

  // The group's rows, given its bytes; they last until the next call. Throws kCorrupt, without naming the file.
  const Samples& Decode(const RowGroup& group, std::string_view bytes);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace kiln::columnar

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "columnar/parquet_file.h"

namespace kiln::columnar {

// Writes samples as one file with the columns of docs/format/parquet.md, holding a bounded number of them at a time. It
// writes nothing when destroyed. Not thread-safe.
class SampleWriter {
 public:
  virtual ~SampleWriter() = default;
  // Adds any number of rows of one series.
  virtual void Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
                   std::span<const double> values) = 0;
  virtual void Finish() = 0;
};

// `label_names` lists every label that a series will have, without `__name__`.
std::unique_ptr<SampleWriter> NewParquetWriter(Output output, std::vector<std::string> label_names);
std::unique_ptr<SampleWriter> NewCsvWriter(Output output, std::vector<std::string> label_names);
std::unique_ptr<SampleWriter> NewArrowWriter(Output output, std::vector<std::string> label_names);

struct FileFormat {
  std::string_view name;  // And the extension of its files.
  std::string_view media_type;
  std::unique_ptr<SampleWriter> (*new_writer)(Output output, std::vector<std::string> label_names);
};

inline constexpr auto kFileFormats = std::to_array<FileFormat>({
    {"parquet", "application/vnd.apache.parquet", NewParquetWriter},
    {"csv", "text/csv; charset=utf-8", NewCsvWriter},
    {"arrow", "application/vnd.apache.arrow.file", NewArrowWriter},
});

// Null if there is none of that name.
const FileFormat* FindFileFormat(std::string_view name);

}  // namespace kiln::columnar

#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

// Reads whole files as an outsider would: with Arrow's readers, and none of Kiln's decoding.
namespace kiln::columnar {

struct FileRow {
  std::map<std::string, std::string> texts;  // By column, `__name__` included and nulls left out.
  int64_t time_ms = 0;
  uint64_t value_bits = 0;

  friend auto operator<=>(const FileRow&, const FileRow&) = default;
};
std::ostream& operator<<(std::ostream& out, const FileRow& row);

struct FileContents {
  std::vector<std::string> columns;  // Such as "value: double not null".
  std::vector<FileRow> rows;
};

// These throw if the file is damaged or short.
FileContents ReadParquetFile(std::string_view bytes);
FileContents ReadArrowFile(std::string_view bytes);

}  // namespace kiln::columnar

#include "ingest/csv_rows.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "ingest/text.h"

namespace kiln::ingest {

CsvRows::CsvRows(const Input& input, const CsvHeader& header) : header_(header), reader_(input, header.separator) {
  for (const std::string& name : header.names) {
    if (!name.empty()) names_.insert(absl::AsciiStrToLower(name));
  }
}

bool CsvRows::RepeatsHeader() const {
  const std::vector<std::string_view>& cells = reader_.cells();
  const size_t width = reader_.width();
  size_t same = 0;
  while (same < std::min(width, header_.names.size()) &&
         absl::EqualsIgnoreCase(ColumnName(cells[same], same), header_.names[same]))
    ++same;
  if (same == width && width == header_.names.size()) return true;

  if (std::ranges::any_of(cells, [](std::string_view cell) { return !cell.empty() && IsDigit(cell[0]); })) return false;
  const auto names = std::ranges::count_if(
      cells, [&](std::string_view cell) { return names_.contains(absl::AsciiStrToLower(Trim(cell))); });
  if (names < 2) return false;
  throw Error(ErrorKind::kBadInput,
              fmt::format("line {} is a header that differs from the one on line {}; import the two parts as two files",
                          reader_.line(), header_.line));
}

bool CsvRows::Next() {
  while (reader_.Next()) {
    if (reader_.line() <= header_.line) continue;
    fault_ = reader_.fault();
    if (!fault_.empty()) return true;
    if (RepeatsHeader()) continue;

    const size_t cells = reader_.cells().size();
    const bool fits = cells >= header_.names.size() && reader_.width() <= header_.names.size();
    if (reader_.cells()[0].starts_with('#') && (!fits || reader_.width() == 1) && header_.names.size() > 1) continue;
    if (!fits) {
      fault_ = fmt::format("the row has {} cell{}, but the header on line {} has {}", cells, cells == 1 ? "" : "s",
                           header_.line, header_.names.size());
    }
    return true;
  }
  return false;
}

}  // namespace kiln::ingest

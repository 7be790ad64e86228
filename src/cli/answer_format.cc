#include "cli/answer_format.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <vector>

#include "base/escapes.h"
#include "base/time.h"
#include "cli/terminal.h"
#include "model/labels.h"

namespace kiln::cli {
namespace {

using Row = std::vector<std::string>;

// Of the query, on either side of a caret.
constexpr size_t kContextBytes = 60;

// `__name__` comes first.
Row LabelNames(const Answer& answer) {
  std::set<std::string_view> sorted;
  for (const Answer::Series& series : answer.series) {
    for (const auto& [name, value] : series.labels) sorted.insert(name);
  }
  Row names(sorted.begin(), sorted.end());
  std::ranges::stable_partition(names, [](const std::string& name) { return name == kMetricNameLabel; });
  return names;
}

// Calls `visit(row)` for the header, and then for each point. `cell` prepares the users' text.
template <typename Cell, typename Visit>
void ForEachRow(const Answer& answer, Cell cell, Visit visit) {
  const Row names = LabelNames(answer);
  Row row(names.size());
  std::ranges::transform(names, row.begin(), cell);
  for (std::string own : {"timestamp", "value"}) {
    while (std::ranges::find(names, own) != names.end()) own.push_back('_');
    row.push_back(std::move(own));
  }
  visit(row);
  for (const Answer::Series& series : answer.series) {
    for (size_t i = 0; i < names.size(); ++i) row[i] = cell(server::FindField(series.labels, names[i]).value_or(""));
    for (const Answer::Point& point : series.points) {
      row[names.size()] = FormatRfc3339(point.time_ms);
      row.back() = answer.is_string ? cell(point.value) : EscapeControls(point.value);
      visit(row);
    }
  }
}

size_t CharacterStart(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
  return std::min(at, text.size());
}

}  // namespace

std::string FormatTable(const Answer& answer) {
  if (answer.series.empty()) return "";
  std::vector<size_t> widths;
  ForEachRow(answer, EscapeControls, [&](const Row& row) {
    widths.resize(row.size());
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  });
  std::string table;
  ForEachRow(answer, EscapeControls, [&](const Row& row) {
    for (size_t i = 0; i + 1 < row.size(); ++i) table.append(row[i]).append(widths[i] - Width(row[i]) + 2, ' ');
    table.append(row.back()).push_back('\n');
  });
  return table;
}

std::string FormatCsv(const Answer& answer) {
  std::string csv;
  ForEachRow(answer, CsvCell, [&](const Row& row) {
    for (const std::string& cell : row) csv.append(cell).push_back(',');
    csv.back() = '\n';
  });
  return csv;
}

std::string PointAtError(std::string_view message, std::string_view query) {
  const std::vector<std::string_view> lines = absl::StrSplit(query, '\n');
  size_t line_number = 0;
  size_t column = 0;  // In bytes, from 1.
  if (!RE2::PartialMatch(message, R"(^(?:invalid parameter "query": )?(\d+):(\d+): )", &line_number, &column) ||
      line_number == 0 || line_number > lines.size() || column == 0) {
    return std::string(message);
  }
  const std::string line = absl::StrReplaceAll(lines[line_number - 1], {{"\t", " "}, {"\r", " "}});
  const size_t place = CharacterStart(line, column - 1);
  const size_t begin = CharacterStart(line, place - std::min(place, kContextBytes));
  const size_t end = CharacterStart(line, place + kContextBytes);
  const std::string before = (begin > 0 ? "..." : "") + EscapeControls(line.substr(begin, place - begin));
  return fmt::format("{}\n  {}{}{}\n  {:{}}^", message, before, line.substr(place, end - place),
                     end < line.size() ? "..." : "", "", Width(before));
}

}  // namespace kiln::cli

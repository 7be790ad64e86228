#include "ingest/csv_reader.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ingest/limits.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

// Bounds the text that is read again after a stray quote.
constexpr uint64_t kRowLinesMax = 32;
constexpr size_t kColumnsMax = 1 << 16;

}  // namespace

bool CsvReader::Next() {
  while (!reader_.Peek(1).empty()) {
    ReadRow();
    if (!fault_.empty() || width() > 0) return true;
  }
  return false;
}

size_t CsvReader::width() const {
  size_t count = cells_.size();
  while (count > 0 && cells_[count - 1].empty()) --count;
  return count;
}

void CsvReader::ReadRow() {
  line_ = next_line_;
  fault_.clear();
  Outcome outcome = Outcome::kIncomplete;
  for (bool is_all = false;
       (outcome = Split(reader_.window().substr(0, kEventBytesMax + 1), is_all)) == Outcome::kIncomplete;) {
    if (reader_.window().size() > kEventBytesMax) {
      outcome = Fault(fmt::format("the row is longer than {} MiB", kEventBytesMax >> 20));
      break;
    }
    is_all = !reader_.Extend();
  }
  if (outcome == Outcome::kFault) {
    has_line_end_ = reader_.window().size() > kEventBytesMax || reader_.window().find('\n') != std::string_view::npos;
    reader_.SkipLine();
    ++next_line_;
  }
}

CsvReader::Outcome CsvReader::Fault(std::string fault) {
  fault_ = std::move(fault);
  cells_.clear();
  return Outcome::kFault;
}

std::string_view CsvReader::Unescape(std::string_view quoted) {
  if (quoted.find('"') == std::string_view::npos) return quoted;
  return unescaped_.emplace_back(absl::StrReplaceAll(quoted, {{"\"\"", "\""}}));
}

CsvReader::Outcome CsvReader::Split(std::string_view text, bool is_all) {
  cells_.clear();
  unescaped_.clear();
  uint64_t lines = 1;
  const char* const end = text.data() + text.size();
  const auto cell_end = [&](const char* from) {
    return std::find_if(from, end, [&](char c) { return c == separator_ || c == '\n'; });
  };

  for (const char* at = text.data();; ++at) {
    if (cells_.size() == kColumnsMax) return Fault(fmt::format("the row has more than {} cells", kColumnsMax));
    const char* const begin = at;
    at = cell_end(begin);
    std::string_view cell = Trim({begin, at});
    if (Take(cell, "\"") || Take(cell, "=\"")) {  // With "=", spreadsheets keep leading zeros.
      const char* quote = cell.data();
      for (; quote != end && lines <= kRowLinesMax; ++quote) {
        if (*quote == '\n') ++lines;
        if (*quote != '"') continue;
        if (quote + 1 == end || quote[1] != '"') break;
        ++quote;
      }
      if (quote == end && !is_all) return Outcome::kIncomplete;
      if (quote == end || lines > kRowLinesMax) return Fault("a quote is not closed");
      at = cell_end(quote + 1);
      if (at == end && !is_all) return Outcome::kIncomplete;
      if (!Trim({quote + 1, at}).empty()) {
        return Fault("a quote is not closed, or a quote inside quotes is not doubled");
      }
      cell = Unescape({cell.data(), quote});
    }
    if (at == end && !is_all) return Outcome::kIncomplete;
    cells_.push_back(cell);
    if (at == end || *at == '\n') {
      reader_.Consume(at - text.data() + (at == end ? 0 : 1));
      next_line_ += lines;
      has_line_end_ = at != end;
      return Outcome::kRow;
    }
  }
}

}  // namespace kiln::ingest

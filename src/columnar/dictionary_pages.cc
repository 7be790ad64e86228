#include "columnar/dictionary_pages.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/bytes.h"
#include "base/error.h"
#include "base/host_device.h"
#include "model/sample.h"

// A page of codes is a byte with their width in bits, and then runs. A run starts with a varint: twice the number of
// repeats of the one code that follows, or 1 + twice the number of groups of packed codes that follow.
namespace kiln::columnar {
namespace {

constexpr size_t kCodesPerGroup = 8;
constexpr size_t kRowsPerEntryMin = 4;
constexpr size_t kValueEntriesMax = 1 << 15;

void AppendRepeats(std::string& page, uint32_t code, size_t code_bytes, uint32_t repeats) {
  if (repeats == 0) return;
  AppendVarint(page, uint64_t{repeats} << 1);
  page.append(AsChars(std::span(&code, 1)).substr(0, code_bytes));
}

[[noreturn]] void FailCodes() { throw Error(ErrorKind::kCorrupt, "a page does not match its dictionary"); }

template <typename Code>
void LookUp(std::span<const double> entries, const char* codes, std::span<double> values) {
  const size_t entry_count = entries.size();
  for (size_t row = 0; row < values.size(); ++row) {
    Code code;
    std::memcpy(&code, codes + row * sizeof(Code), sizeof(Code));
    if (code >= entry_count) FailCodes();
    values[row] = entries[code];
  }
}

}  // namespace

bool ValueDictionary::Encode(std::span<const double> values) {
  const size_t entries_max = std::min(values.size() / kRowsPerEntryMin, kValueEntriesMax);
  if (entries_max == 0) return false;
  slots_.assign(std::bit_ceil(4 * entries_max), 0);
  const size_t mask = slots_.size() - 1;
  const int shift = std::countl_zero(mask);
  entries_.clear();
  codes_.resize(values.size());
  // Values that were chosen to collide get no dictionary, rather than quadratic time.
  size_t probes_left = 4 * values.size();
  for (size_t row = 0; row < values.size(); ++row) {
    const uint64_t bits = BitsOf(values[row]);
    size_t slot = ((bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15) >> shift;
    for (; slots_[slot] != 0 && BitsOf(entries_[slots_[slot] - 1]) != bits; slot = (slot + 1) & mask) {
      if (--probes_left == 0) return false;
    }
    if (slots_[slot] == 0) {
      if (entries_.size() == entries_max) return false;
      entries_.push_back(values[row]);
      slots_[slot] = entries_.size();
    }
    codes_[row] = slots_[slot] - 1;
  }

  const size_t groups = CeilDiv(values.size(), kCodesPerGroup);
  codes_.resize(groups * kCodesPerGroup, 0);
  const bool wide = entries_.size() > 256;
  page_.assign(1, wide ? 16 : 8);
  AppendVarint(page_, 2 * groups + 1);
  if (wide) {
    page_.append(AsChars(std::span(codes_)));
  } else {
    page_.resize(page_.size() + codes_.size());
    std::ranges::copy(codes_, page_.end() - static_cast<ptrdiff_t>(codes_.size()));
  }
  return true;
}

void ValueDictionary::Decode(std::span<const double> entries, std::string_view page, std::span<double> values) {
  ByteReader reader(page);
  const auto width = reader.Fixed<uint8_t>();
  const size_t groups = CeilDiv(values.size(), kCodesPerGroup);
  if ((width != 8 && width != 16) || reader.Varint() != 2 * groups + 1) FailCodes();
  const char* codes = reader.Bytes(groups * width).data();
  (width == 8 ? LookUp<uint8_t> : LookUp<uint16_t>)(entries, codes, values);
}

void TextRuns::Add(uint32_t first_row, uint32_t rows, std::string_view text) {
  present_rows_ += rows;
  if (!runs_.empty()) {
    Run& last = runs_.back();
    if (last.first_row + last.rows == first_row && entries_[last.code] == text) {
      last.rows += rows;
      return;
    }
  }
  auto known = codes_.find(text);
  if (known == codes_.end()) known = codes_.emplace(entries_.emplace_back(text), codes_.size()).first;
  runs_.push_back({first_row, rows, known->second});
}

void TextRuns::Clear() {
  codes_.clear();
  entries_.clear();
  runs_.clear();
  present_rows_ = 0;
}

std::string TextRuns::DictionaryPage() const {
  std::string page;
  for (const std::string& entry : entries_) {
    AppendFixed(page, static_cast<uint32_t>(entry.size()));
    page += entry;
  }
  return page;
}

// Parquet's definition levels: a code of one bit for each row, without the byte that gives the width.
std::string TextRuns::Presence(uint32_t rows) const {
  std::string levels;
  uint32_t begin = 0;
  uint32_t end = 0;
  for (const Run& run : runs_) {
    if (run.first_row != end) {
      AppendRepeats(levels, 1, 1, end - begin);
      AppendRepeats(levels, 0, 1, run.first_row - end);
      begin = run.first_row;
    }
    end = run.first_row + run.rows;
  }
  AppendRepeats(levels, 1, 1, end - begin);
  AppendRepeats(levels, 0, 1, rows - end);
  return levels;
}

std::string TextRuns::DataPage(uint32_t rows, bool nullable) const {
  std::string page;
  if (nullable) {
    const std::string levels = Presence(rows);
    AppendFixed(page, static_cast<uint32_t>(levels.size()));
    page += levels;
  }
  if (entries_.empty()) return page;
  const size_t width = std::bit_width((entries_.size() - 1) | 1);
  page.push_back(static_cast<char>(width));
  for (const Run& run : runs_) AppendRepeats(page, run.code, CeilDiv(width, size_t{8}), run.rows);
  return page;
}

}  // namespace kiln::columnar

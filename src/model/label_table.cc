#include "model/label_table.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

#include "base/host_device.h"
#include "base/thread_pool.h"
#include "model/all_rows.h"
#include "model/column_builder.h"

namespace kiln {
namespace {

constexpr uint32_t kUnseen = UINT32_MAX;

std::vector<uint32_t> Gather(std::span<const uint32_t> values, std::span<const uint32_t> positions) {
  std::vector<uint32_t> gathered(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) gathered[i] = values[positions[i]];
  return gathered;
}

// Splits classes where `column` differs. `slot(class, code)` is where that pair's new number is kept.
template <typename Slot>
void Refine(LabelTable::Classes& classes, const LabelColumn& column, Slot&& slot) {
  uint32_t count = 0;
  std::ranges::transform(classes.of_row, column.codes, classes.of_row.begin(), [&](uint32_t old, uint32_t code) {
    uint32_t& number = slot(old, code);
    if (number == kUnseen) number = count++;
    return number;
  });
  classes.count = count;
}

// For too many pairs to tabulate. Labels mostly determine one another, as a UUID does its host, so each value of the
// more varied half of the pair remembers its first partner, and only other partners are hashed.
void RefineSparsely(LabelTable::Classes& classes, const LabelColumn& column, size_t codes) {
  struct First {
    uint32_t partner = 0;
    uint32_t number = kUnseen;
  };
  const bool by_code = codes > classes.count && codes <= 8 * column.codes.size();
  std::vector<First> firsts(by_code ? codes : classes.count);
  absl::flat_hash_map<uint64_t, uint32_t> others;
  Refine(classes, column, [&](uint32_t old, uint32_t code) -> uint32_t& {
    First& first = firsts[by_code ? code : old];
    const uint32_t partner = by_code ? old : code;
    if (first.number == kUnseen) first.partner = partner;
    return first.partner == partner ? first.number : others.try_emplace(old * codes + code, kUnseen).first->second;
  });
}

// The column's codes are below `codes`.
void RefineBy(LabelTable::Classes& classes, const LabelColumn& column, size_t codes) {
  if (classes.count * codes > 8 * column.codes.size()) return RefineSparsely(classes, column, codes);
  std::vector<uint32_t> slots(classes.count * codes, kUnseen);
  Refine(classes, column, [&](uint32_t old, uint32_t code) -> uint32_t& { return slots[old * codes + code]; });
}

LabelTable::ColumnReader ReaderOf(LabelColumn column) {
  return [column = std::move(column)](std::span<const uint32_t> rows) {
    return LabelColumn{Gather(column.codes, rows), column.dictionary};
  };
}

// A number for each row that orders the column's values as far as it can: their eight bytes after the prefix that all
// share. All are zero if a row lacks the label, since its place then depends on its other labels.
std::vector<uint64_t> SortKeys(const LabelColumn& column) {
  std::vector<uint64_t> keys(column.codes.size());
  if (std::ranges::count(column.codes, 0) != 0) return keys;
  std::string_view prefix = column[0];
  for (size_t row = 0; row < keys.size(); ++row) {
    prefix = {prefix.begin(), std::ranges::mismatch(prefix, column[row]).in1};
  }
  for (size_t row = 0; row < keys.size(); ++row) {
    const std::string_view bytes = column[row].substr(prefix.size(), 8);
    for (size_t i = 0; i < bytes.size(); ++i) keys[row] |= uint64_t{static_cast<uint8_t>(bytes[i])} << (56 - 8 * i);
  }
  return keys;
}

LabelColumn ConcatenateColumns(LabelColumn top, const LabelColumn& bottom) {
  if (top.dictionary == bottom.dictionary) {
    top.codes.insert(top.codes.end(), bottom.codes.begin(), bottom.codes.end());
    return top;
  }
  ColumnBuilder builder;
  std::vector<uint32_t> codes;
  builder.Recode(top, codes, std::identity());
  builder.Recode(bottom, codes, std::identity());
  return builder.Column(std::move(codes));
}

}  // namespace

std::vector<std::string> LabelTable::Names() const {
  std::vector<std::string> names;
  names.reserve(readers_.size());
  for (const auto& [name, reader] : readers_) names.push_back(name);
  return names;
}

LabelColumn LabelTable::Column(std::string_view name) const {
  const auto found = readers_.find(name);
  if (found == readers_.end()) return {std::vector<uint32_t>(rows_), std::make_shared<Dictionary>()};
  return (*found->second)(AllRows(rows_));
}

std::optional<LabelColumn> LabelTable::Identity() const {
  if (!identity_) return std::nullopt;
  return (*identity_)(AllRows(rows_));
}

void LabelTable::Replace(std::string name, std::shared_ptr<const ColumnReader> reader) {
  if (!reader && readers_.erase(name) == 0) return;
  if (name != kMetricNameLabel) identity_ = nullptr;
  if (reader) readers_[std::move(name)] = std::move(reader);
}

void LabelTable::Set(std::string name, ColumnReader reader) {
  Replace(std::move(name), std::make_shared<const ColumnReader>(std::move(reader)));
}

void LabelTable::Set(std::string name, LabelColumn column) {
  KILN_CHECK(column.codes.size() == rows_);
  Set(std::move(name), ReaderOf(std::move(column)));
}

void LabelTable::SetFrom(const LabelTable& other, const std::string& name) {
  KILN_CHECK(other.rows_ == rows_);
  const auto found = other.readers_.find(name);
  Replace(name, found != other.readers_.end() ? found->second : nullptr);
}

LabelTable LabelTable::Take(std::vector<uint32_t> rows) const {
  LabelTable taken(rows.size());
  const auto picked = std::make_shared<const std::vector<uint32_t>>(std::move(rows));
  const auto of_picked = [&](const std::shared_ptr<const ColumnReader>& reader) {
    return [reader, picked](std::span<const uint32_t> wanted) { return (*reader)(Gather(*picked, wanted)); };
  };
  for (const auto& [name, reader] : readers_) taken.Set(name, of_picked(reader));
  if (identity_) taken.SetIdentity(of_picked(identity_));
  return taken;
}

LabelTable LabelTable::Keep(std::span<const std::string> names) const {
  LabelTable kept(rows_);
  for (const std::string& name : names) kept.SetFrom(*this, name);
  return kept;
}

LabelTable LabelTable::Drop(std::span<const std::string> names) const {
  LabelTable rest = *this;
  for (const std::string& name : names) rest.Replace(name, nullptr);
  return rest;
}

LabelTable LabelTable::Concatenate(const LabelTable& top, const LabelTable& bottom) {
  LabelTable both(top.rows_ + bottom.rows_);
  auto names = top.readers_;
  names.insert(bottom.readers_.begin(), bottom.readers_.end());
  for (const auto& [name, reader] : names) both.Set(name, ConcatenateColumns(top.Column(name), bottom.Column(name)));
  return both;
}

LabelTable::Classes LabelTable::Classify(std::span<const uint32_t> rows) const {
  Classes classes{.of_row = std::vector<uint32_t>(rows.size()), .count = rows.empty() ? 0U : 1U};
  if (identity_ && rows.size() > 1) {
    const LabelColumn column = (*identity_)(rows);
    RefineBy(classes, column, size_t{std::ranges::max(column.codes)} + 1);
  }
  for (const auto& [name, reader] : readers_) {
    if (classes.count == rows.size()) break;
    if (identity_ && name != kMetricNameLabel) continue;
    const LabelColumn column = (*reader)(rows);
    RefineBy(classes, column, column.dictionary->size());
  }
  return classes;
}

LabelTable::Classes LabelTable::Classify() const { return Classify(AllRows(rows_)); }

LabelTable::Classes LabelTable::ClassifyBoth(const LabelTable& top, const LabelTable& bottom) {
  if (top.identity_ && bottom.identity_) {
    LabelColumn of_top = (*top.identity_)(AllRows(top.rows_));
    const LabelColumn of_bottom = (*bottom.identity_)(AllRows(bottom.rows_));
    if (of_top.dictionary == of_bottom.dictionary) {
      const std::string name(kMetricNameLabel);
      LabelTable both = Concatenate(top.Keep({&name, 1}), bottom.Keep({&name, 1}));
      both.SetIdentity(ReaderOf(ConcatenateColumns(std::move(of_top), of_bottom)));
      return both.Classify();
    }
  }
  return Concatenate(top, bottom).Classify();
}

Grouping LabelTable::GroupEqualRows() const {
  if (readers_.empty() && rows_ > 0) return {AllRows(rows_), {0, static_cast<uint32_t>(rows_)}};
  const Classes classes = Classify();
  return Grouping::From(classes.of_row, classes.count);
}

// Each piece of the rows is grouped alone, and then the pieces' groups are matched by their first rows.
Grouping LabelTable::GroupEqualRows(ThreadPool& pool) const {
  if (rows_ <= kPieceItems || readers_.empty() || pool.threads() == 1) return GroupEqualRows();
  std::vector<Grouping> pieces(CeilDiv(rows_, kPieceItems));
  std::vector<uint32_t> room;
  pool.ForEachPiece(rows_, [&](size_t begin, size_t end) {
    if (begin == 0) room.resize(rows_);  // One core takes half as long to clear it as all take to group.
    std::vector<uint32_t> rows(end - begin);
    std::iota(rows.begin(), rows.end(), begin);
    const Classes classes = Classify(rows);
    Grouping& piece = pieces[begin / kPieceItems] = Grouping::From(classes.of_row, classes.count);
    for (uint32_t& row : piece.rows) row += begin;
  });
  std::vector<uint32_t> first_rows;
  for (const Grouping& piece : pieces) std::ranges::copy(piece.FirstRows(), std::back_inserter(first_rows));
  const Classes classes = Classify(first_rows);
  return Grouping::Merge(pieces, classes.of_row, classes.count, std::move(room), pool);
}

LabelRows::LabelRows(const LabelTable& table) : rows_(table.rows()) {
  for (std::string& name : table.Names()) {
    LabelColumn column = table.Column(name);
    if (std::ranges::all_of(column.codes, [](uint32_t code) { return code == 0; })) continue;
    names_.push_back(std::move(name));
    columns_.push_back(std::move(column));
  }
}

void LabelRows::Get(size_t row, std::vector<Label>& labels) const {
  labels.clear();
  for (size_t i = 0; i < names_.size(); ++i) {
    if (columns_[i].codes[row] != 0) labels.push_back({names_[i], columns_[i][row]});
  }
}

uint64_t LabelRows::TextBytes() const {
  uint64_t bytes = 0;
  for (size_t i = 0; i < names_.size(); ++i) {
    for (size_t row = 0; row < rows_; ++row)
      bytes += columns_[i].codes[row] == 0 ? 0 : names_[i].size() + columns_[i][row].size();
  }
  return bytes;
}

std::vector<uint32_t> LabelRows::SortedRows() const {
  std::vector<uint32_t> rows = AllRows(rows_);
  const auto deciding = std::ranges::find_if(columns_, [](const LabelColumn& column) {
    return std::ranges::adjacent_find(column.codes, std::not_equal_to()) != column.codes.end();
  });
  if (deciding == columns_.end()) return rows;
  const std::vector<uint64_t> keys = SortKeys(*deciding);
  std::ranges::sort(rows, [&](uint32_t left, uint32_t right) {
    return keys[left] != keys[right] ? keys[left] < keys[right] : Less(left, right);
  });
  return rows;
}

bool LabelRows::Less(uint32_t left, uint32_t right) const {
  const auto differing =
      std::ranges::find_if(columns_, [&](const LabelColumn& c) { return c.codes[left] != c.codes[right]; });
  if (differing == columns_.end()) return false;
  const LabelColumn& column = *differing;
  if (column.codes[left] != 0 && column.codes[right] != 0) return column[left] < column[right];
  // The row that lacks the label goes on with a later name, and so comes second, unless it has no more labels.
  const uint32_t lacking = column.codes[left] == 0 ? left : right;
  const bool goes_on =
      std::any_of(differing, columns_.end(), [&](const LabelColumn& c) { return c.codes[lacking] != 0; });
  return goes_on == (lacking == right);
}

}  // namespace kiln

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/dictionary.h"
#include "model/grouping.h"
#include "model/labels.h"

namespace kiln {

class ThreadPool;

// One label of many series: a code for each, which is 0 where the series lacks the label.
struct LabelColumn {
  std::vector<uint32_t> codes;
  std::shared_ptr<const Dictionary> dictionary;

  std::string_view operator[](size_t row) const { return (*dictionary)[codes[row]]; }
};

// The labels of the rows of a matrix, as dictionary-coded columns; `__name__` is one of them. A column is fetched when
// first read, and only for the rows that are left by then, so a query pays only for the labels that it looks at.
// Cheap to copy. Not thread-safe, nor are tables made from one another.
class LabelTable {
 public:
  // Gives a column's codes for the listed rows of the table that it was given to.
  using ColumnReader = std::function<LabelColumn(std::span<const uint32_t> rows)>;

  // Rows with no labels.
  explicit LabelTable(size_t rows = 0) : rows_(rows) {}

  size_t rows() const { return rows_; }
  // Sorted. A name may be listed although no row has it.
  std::vector<std::string> Names() const;
  // All zeros for an unknown name.
  LabelColumn Column(std::string_view name) const;

  // These add or replace a column.
  void Set(std::string name, ColumnReader reader);
  void Set(std::string name, LabelColumn column);
  // Takes over `other`'s column of that name, or its lack of one. Both tables have the same number of rows.
  void SetFrom(const LabelTable& other, const std::string& name);
  // A shortcut for comparing rows. Its codes are equal exactly where rows agree in all labels but `__name__`, also
  // between tables where it gives the same dictionary, which has no text for them. It ends when such a label changes.
  void SetIdentity(ColumnReader reader) { identity_ = std::make_shared<const ColumnReader>(std::move(reader)); }
  // Empty if there is no such shortcut.
  std::optional<LabelColumn> Identity() const;

  // Row i of the result is row `rows[i]` of this table.
  LabelTable Take(std::vector<uint32_t> rows) const;
  LabelTable Keep(std::span<const std::string> names) const;
  LabelTable Drop(std::span<const std::string> names) const;
  // The rows of `top`, then those of `bottom`.
  static LabelTable Concatenate(const LabelTable& top, const LabelTable& bottom);

  // Rows with equal labels get equal numbers, counted from 0 in order of first appearance.
  struct Classes {
    std::vector<uint32_t> of_row;
    uint32_t count = 0;
  };
  Classes Classify() const;
  // Of Concatenate(top, bottom).
  static Classes ClassifyBoth(const LabelTable& top, const LabelTable& bottom);
  Grouping GroupEqualRows() const;
  // The same on several cores, which all call the columns' readers.
  Grouping GroupEqualRows(ThreadPool& pool) const;

 private:
  Classes Classify(std::span<const uint32_t> rows) const;
  // Null removes the column.
  void Replace(std::string name, std::shared_ptr<const ColumnReader> reader);

  size_t rows_;
  std::map<std::string, std::shared_ptr<const ColumnReader>, std::less<>> readers_;
  std::shared_ptr<const ColumnReader> identity_;  // May be null.
};

// A table with all of its columns fetched, for output.
class LabelRows {
 public:
  explicit LabelRows(const LabelTable& table);

  // Replaces `labels` with those of `row`, sorted by name. They borrow from this object.
  void Get(size_t row, std::vector<Label>& labels) const;
  // The length of all rows' names and values.
  uint64_t TextBytes() const;
  // The rows in Prometheus's order of label sets.
  std::vector<uint32_t> SortedRows() const;

 private:
  bool Less(uint32_t left, uint32_t right) const;

  size_t rows_;
  std::vector<std::string> names_;
  std::vector<LabelColumn> columns_;
};

}  // namespace kiln

#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "model/label_table.h"

namespace kiln {

// Makes a column, with a dictionary of its own, out of strings.
class ColumnBuilder {
 public:
  uint32_t CodeOf(std::string_view value) {
    if (const auto known = codes_.find(value); known != codes_.end()) return known->second;
    const uint32_t code = dictionary_->Add(value);
    codes_.emplace((*dictionary_)[code], code);
    return code;
  }

  // Appends the code of `rewrite(value)` for each of the column's rows, calling it once for each distinct value.
  template <typename Rewrite>
  void Recode(const LabelColumn& column, std::vector<uint32_t>& codes, Rewrite&& rewrite) {
    absl::flat_hash_map<uint32_t, uint32_t> recoded;
    for (const uint32_t old : column.codes) {
      const auto [known, is_first] = recoded.try_emplace(old);
      if (is_first) known->second = CodeOf(rewrite((*column.dictionary)[old]));
      codes.push_back(known->second);
    }
  }

  LabelColumn Column(std::vector<uint32_t> codes) const { return {std::move(codes), dictionary_}; }

 private:
  std::shared_ptr<Dictionary> dictionary_ = std::make_shared<Dictionary>();
  absl::flat_hash_map<std::string_view, uint32_t> codes_ = {{"", 0}};
};

inline LabelColumn ConstantColumn(size_t rows, std::string_view value) {
  ColumnBuilder builder;
  return builder.Column(std::vector<uint32_t>(rows, builder.CodeOf(value)));
}

}  // namespace kiln

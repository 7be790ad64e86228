#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "model/labels.h"

namespace kiln::columnar {

inline constexpr std::string_view kTimeColumn = "timestamp";
inline constexpr std::string_view kValueColumn = "value";

// The columns that follow the time and the value: the metric's name, then the labels in byte order. A label whose name
// a reader would take for another column's is renamed as docs/format/parquet.md says.
class TextColumns {
 public:
  // `label_names` may hold repeats.
  explicit TextColumns(std::vector<std::string> label_names);

  const std::vector<std::string>& names() const { return names_; }

  // Calls `visit(column, text)` for the columns in which a series has something, in order.
  template <typename Visit>
  void ForEachText(std::string_view metric, std::string_view label_key, Visit&& visit) const {
    visit(size_t{0}, metric);
    ForEachLabel(label_key, [&](Label label) {
      const auto column = of_label_.find(label.name);
      KILN_CHECK(column != of_label_.end());
      visit(column->second, label.value);
    });
  }

 private:
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, size_t> of_label_;
};

}  // namespace kiln::columnar

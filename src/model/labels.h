#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace kiln {

inline constexpr std::string_view kMetricNameLabel = "__name__";

// Borrows its text.
struct Label {
  std::string_view name;
  std::string_view value;

  friend auto operator<=>(const Label&, const Label&) = default;
};

// A label key is the one spelling of a series' labels without its metric name: for each label, in the byte order of the
// names, the name and then the value, each after its length as a varint. Equal label sets have equal keys.
//
// Appends the key of `labels`, which it sorts, leaving out those with empty values. Throws kBadInput, and appends
// nothing, if a name is empty, repeated or `__name__`, or if any text is not UTF-8.
void AppendLabelKey(std::span<Label> labels, std::string& out);

template <typename Visit>
void ForEachLabel(std::string_view key, Visit&& visit) {
  for (ByteReader reader(key); !reader.empty();) {
    const std::string_view name = reader.String();
    visit(Label{name, reader.String()});
  }
}

// Throws kBadInput unless `name` is non-empty UTF-8.
void CheckMetricName(std::string_view name);

// A hash of a label key that never changes: it decides in which partition stored data lies.
uint32_t PartitionOf(std::string_view key, uint32_t partitions);

// As PromQL writes a series: `name{a="b"}`, quoting names where it must. `labels` is sorted, and may hold `__name__`.
std::string FormatSeries(std::span<const Label> labels);

}  // namespace kiln

#include "storage/label_limits.h"

#include <algorithm>

#include "model/labels.h"

namespace kiln::storage {

std::optional<Limit> PassedLabelLimit(std::string_view label_key) {
  constexpr uint64_t kLabelBytesMin = 4;  // A name, a value and their lengths.
  const uint64_t labels_max = LimitOf(Limit::kLabels);
  const uint64_t name_bytes_max = LimitOf(Limit::kNameBytes);
  const uint64_t value_bytes_max = LimitOf(Limit::kLabelValueBytes);
  if (label_key.size() <= std::min({labels_max * kLabelBytesMin, name_bytes_max, value_bytes_max})) return std::nullopt;
  uint64_t labels = 0;
  for (ByteReader reader(label_key); !reader.empty();) {
    if (++labels > labels_max) return Limit::kLabels;
    if (reader.String().size() > name_bytes_max) return Limit::kNameBytes;
    if (reader.String().size() > value_bytes_max) return Limit::kLabelValueBytes;
  }
  return std::nullopt;
}

}  // namespace kiln::storage

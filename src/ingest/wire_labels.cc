#include "ingest/wire_labels.h"

#include <simdjson.h>

#include <algorithm>
#include <cstring>

#include "ingest/protobuf.h"
#include "ingest/remote_write_fields.h"
#include "model/labels.h"

namespace kiln::ingest {
namespace {

// Returns the end of the copy, and may write a block past it.
char* CopyInBlocks(const char* from, size_t bytes, char* to) {
  constexpr size_t kBlock = WireLabels::kPaddingBytes;
  std::memcpy(to, from, kBlock);
  for (size_t at = kBlock; at < bytes; at += kBlock) std::memcpy(to + at, from + at, kBlock);
  return to + bytes;
}

// As `a < b`. Most neighbours differ in their first letter, which does not repay a call.
bool Precedes(std::string_view a, std::string_view b) {
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (a[i] != b[i]) return static_cast<uint8_t>(a[i]) < static_cast<uint8_t>(b[i]);
  }
  return a.size() < b.size();
}

// The text of a field at the start of `bytes`, if it has this number and a length from 1 to 127; or else no text.
std::string_view ShortField(std::string_view bytes, uint32_t field) {
  if (bytes.size() < 2 || bytes[0] != TagOf(field, WireType::kBytes)) return {};
  const size_t length = static_cast<uint8_t>(bytes[1]);
  return length < 0x80 && length + 2 <= bytes.size() ? std::string_view(bytes.data() + 2, length) : std::string_view();
}

}  // namespace

bool WireLabels::Read(std::string_view series) {
  name_ = {};
  std::string_view previous;
  std::string_view rest = series.substr(0, kLabelsBytesMax);
  char* key_end = key_.data();
  for (std::string_view label; !(label = ShortField(rest, prompb::kSeriesLabel)).empty();) {
    rest.remove_prefix(label.size() + 2);
    const std::string_view name = ShortField(label, prompb::kLabelName);
    if (name.empty()) return false;
    label.remove_prefix(name.size() + 2);
    const std::string_view value = ShortField(label, prompb::kLabelValue);
    if (value.empty() || value.size() + 2 != label.size()) return false;
    if (!Precedes(previous, name)) return false;
    previous = name;
    if (name[0] == '_' && name == kMetricNameLabel) {
      name_ = value;
    } else {  // Each with the length before it.
      key_end = CopyInBlocks(name.data() - 1, name.size() + 1, key_end);
      key_end = CopyInBlocks(value.data() - 1, value.size() + 1, key_end);
    }
  }
  key_bytes_ = key_end - key_.data();
  other_fields_ = series.substr(rest.data() - series.data());
  for (ProtobufReader reader(other_fields_); reader.Next();) {
    if (reader.field() == prompb::kSeriesLabel) return false;
  }
  // The lengths are ASCII, so the key is UTF-8 exactly if each text is.
  return !name_.empty() && simdjson::validate_utf8(key());
}

}  // namespace kiln::ingest

#include "model/labels.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <crc32c/crc32c.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <cstring>

namespace kiln {
namespace {

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      quoted.append({'\\', c});
    } else if (c == '\n') {
      quoted.append("\\n");
    } else if (absl::ascii_iscntrl(c)) {
      quoted.append(fmt::format("\\x{:02x}", c));
    } else {
      quoted.push_back(c);
    }
  }
  return quoted + '"';
}

// Eight bytes at a time, and inline, since most labels are too short to repay a call.
inline bool IsAscii(std::string_view text) {
  uint64_t bits = 0;
  if (text.size() < sizeof bits) {
    for (const char c : text) bits |= static_cast<uint8_t>(c);
  } else {
    for (size_t at = 0; at < text.size(); at += sizeof bits) {
      uint64_t word = 0;
      std::memcpy(&word, text.data() + std::min(at, text.size() - sizeof word), sizeof word);
      bits |= word;
    }
  }
  return (bits & 0x8080'8080'8080'8080) == 0;
}

void CheckUtf8(std::string_view text, std::string_view what) {
  if (simdjson::validate_utf8(text)) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} \"{}\" is not valid UTF-8", what, absl::CHexEscape(text.substr(0, 100))));
}

bool IsBareName(std::string_view name, bool allow_colon) {
  return !name.empty() && !absl::ascii_isdigit(name.front()) && std::ranges::all_of(name, [&](char c) {
    return absl::ascii_isalnum(c) || c == '_' || (allow_colon && c == ':');
  });
}

}  // namespace

void AppendLabelKey(std::span<Label> labels, std::string& out) {
  if (!std::ranges::is_sorted(labels, {}, &Label::name)) std::ranges::sort(labels, {}, &Label::name);
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto& [name, value] = labels[i];
    if (name.empty()) throw Error(ErrorKind::kBadInput, "a label has no name");
    if (!IsAscii(name)) CheckUtf8(name, "label name");
    if (!IsAscii(value)) CheckUtf8(value, "label value");
    if (name == kMetricNameLabel) throw Error(ErrorKind::kBadInput, "__name__ is the metric's name, not a label");
    if (i > 0 && name == labels[i - 1].name) {
      throw Error(ErrorKind::kBadInput, fmt::format("label {} is given twice", Quoted(name)));
    }
  }
  for (const auto& [name, value] : labels) {
    if (value.empty()) continue;
    AppendString(out, name);
    AppendString(out, value);
  }
}

void CheckMetricName(std::string_view name) {
  if (name.empty()) throw Error(ErrorKind::kBadInput, "a series has no metric name");
  if (!IsAscii(name)) CheckUtf8(name, "metric name");
}

uint32_t PartitionOf(std::string_view key, uint32_t partitions) {
  // A CRC is linear, so similar keys would fall into patterns without the multiplication.
  const uint64_t mixed = (crc32c::Crc32c(key.data(), key.size()) * 0x9e3779b97f4a7c15) >> 32;
  return static_cast<uint32_t>((mixed * partitions) >> 32);
}

std::string FormatSeries(std::span<const Label> labels) {
  std::string metric;
  std::vector<std::string> items;
  for (const auto& [name, value] : labels) {
    if (name != kMetricNameLabel) {
      items.push_back((IsBareName(name, false) ? std::string(name) : Quoted(name)) + '=' + Quoted(value));
    } else if (IsBareName(value, true)) {
      metric = value;
    } else {
      items.insert(items.begin(), Quoted(value));
    }
  }
  if (items.empty() && !metric.empty()) return metric;
  return fmt::format("{}{{{}}}", metric, fmt::join(items, ", "));
}

}  // namespace kiln

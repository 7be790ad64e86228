#include "storage/fields.h"

#include <absl/strings/str_split.h>
#include <zstd.h>

#include <algorithm>
#include <utility>

#include "model/labels.h"

namespace kiln::storage {

void AppendList(std::string& out, const StringList& list) {
  AppendVarint(out, list.size());
  for (size_t i = 0; i < list.size(); ++i) AppendString(out, list[i]);
}

StringList ReadList(ByteReader& reader) {
  StringList list;
  for (size_t count = reader.Count(); count > 0; --count) list.Add(reader.String());
  return list;
}

void AppendRange(std::string& out, TimeRange range) {
  AppendSignedVarint(out, range.min_ms);
  AppendSignedVarint(out, range.max_ms);
}

TimeRange ReadRange(ByteReader& reader) {
  return {std::clamp(reader.SignedVarint(), -kTimeMsMax, kTimeMsMax + 1),
          std::clamp(reader.SignedVarint(), -kTimeMsMax - 1, kTimeMsMax)};
}

TimeRange ReadSampleTimes(ByteReader& reader) {
  const TimeRange times = {reader.SignedVarint(), reader.SignedVarint()};
  return times.empty() ? TimeRange::Empty() : TimeRange{CheckedTime(times.min_ms), CheckedTime(times.max_ms)};
}

int64_t CheckedTime(int64_t base_ms, int64_t difference_ms) {
  int64_t time_ms = 0;
  if (__builtin_add_overflow(base_ms, difference_ms, &time_ms) || time_ms < -kTimeMsMax || time_ms > kTimeMsMax) {
    FailDamaged("it has a time that no sample can have");
  }
  return time_ms;
}

void CheckMetricNames(const StringList& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) FailDamaged("it has a metric without a name");
  }
}

void CheckLabelKeys(const StringList& keys) {
  for (size_t i = 0; i < keys.size(); ++i) {
    std::string_view previous;
    ForEachLabel(keys[i], [&](Label label) {
      if (label.name <= std::exchange(previous, label.name) || label.name == kMetricNameLabel || label.value.empty()) {
        FailDamaged("it has a malformed set of labels");
      }
    });
  }
}

StringList ReadLabelKeys(ByteReader& reader) {
  StringList keys = ReadList(reader);
  CheckLabelKeys(keys);
  return keys;
}

std::string ReadColdKey(ByteReader& reader) {
  const std::string_view key = reader.String();
  for (const std::string_view part : absl::StrSplit(key, '/')) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string_view::npos) {
      FailDamaged("it names a file outside the cold store");
    }
  }
  return std::string(key);
}

uint64_t ReadFileNumber(ByteReader& reader) {
  const uint64_t number = reader.Varint();
  if (number > INT64_MAX) FailDamaged("it has a file number that is too large");
  return number;
}

void AppendMatchers(std::string& out, std::span<const Matcher> matchers) {
  AppendVarint(out, matchers.size());
  for (const Matcher& matcher : matchers) {
    AppendVarint(out, static_cast<uint64_t>(matcher.op()));
    AppendString(out, matcher.name());
    AppendString(out, matcher.value());
  }
}

std::vector<Matcher> ReadMatchers(ByteReader& reader) {
  std::vector<Matcher> matchers;
  for (size_t count = reader.Count(); count > 0; --count) {
    const uint64_t op = reader.Varint();
    if (op > static_cast<uint64_t>(MatchOp::kNotRegex)) FailDamaged("it has an unknown kind of matcher");
    const std::string name(reader.String());
    matchers.emplace_back(name, static_cast<MatchOp>(op), std::string(reader.String()));
  }
  return matchers;
}

std::string Compress(std::string_view bytes) {
  constexpr int kLevel = 3;
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), kLevel);
  KILN_CHECK(!ZSTD_isError(size));
  packed.resize(size);
  return packed;
}

std::string Decompress(std::string_view packed) {
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  constexpr uint64_t kExpansionMax = ZSTD_BLOCKSIZE_MAX / 4;  // A block that holds anything takes four bytes.
  if (size > std::min(uint64_t{1} << 36, packed.size() * kExpansionMax)) FailDamaged("its index has no valid size");
  std::string bytes(size, '\0');
  if (ZSTD_decompress(bytes.data(), size, packed.data(), packed.size()) != size) {
    FailDamaged("its index does not unpack");
  }
  return bytes;
}

std::string EncodeIndex(FrameKind kind, const std::filesystem::path& path, uint64_t offset, std::string_view plain) {
  std::string named;
  AppendString(named, path.filename().native());
  const std::string packed = Compress(named.append(plain));
  std::string bytes = FrameHeader(kind, offset, packed) + packed;
  AppendFixed(bytes, offset);
  return bytes;
}

StoredIndex ReadIndex(FrameKind kind, const std::filesystem::path& path, std::string_view file) {
  if (file.size() < sizeof(uint64_t)) FailDamaged("it is cut short");
  const auto offset = ByteReader(file.substr(file.size() - sizeof(uint64_t))).Fixed<uint64_t>();
  const auto packed = ReadFrame(kind, file, offset);
  if (!packed) FailDamaged("the checksum of its index is wrong");
  std::string plain = Decompress(*packed);
  ByteReader reader(plain);
  const std::string name(reader.String());
  if (name != path.filename().native()) FailDamaged("it was written as " + name);
  plain.erase(0, plain.size() - reader.size());
  return {offset, std::move(plain)};
}

}  // namespace kiln::storage

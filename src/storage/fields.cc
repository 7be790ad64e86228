#include "storage/fields.h"

#include <zstd.h>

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

TimeRange ReadRange(ByteReader& reader) { return {reader.SignedVarint(), reader.SignedVarint()}; }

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
  if (size > uint64_t{1} << 36) FailDamaged("its index has no valid size");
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

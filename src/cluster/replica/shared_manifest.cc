#include "cluster/replica/shared_manifest.h"

#include <fmt/format.h>

#include <charconv>

#include "storage/fields.h"

namespace kiln::cluster {
namespace {

constexpr std::string_view kMarkStart = "-m";

int64_t ReadLogOffset(ByteReader& reader) { return static_cast<int64_t>(storage::ReadFileNumber(reader)); }

}  // namespace

std::vector<std::string_view> SharedManifest::Keys() const {
  std::vector<std::string_view> keys;
  for (const SharedFile& file : files) {
    keys.emplace_back(file.key);
    keys.insert(keys.end(), file.cold_keys.begin(), file.cold_keys.end());
  }
  return keys;
}

std::string SharedManifest::Encode() const {
  std::string plain;
  for (const uint64_t count : {number, uint64_t{partition}, uint64_t{partitions}}) AppendVarint(plain, count);
  AppendString(plain, log_id);
  for (const int64_t offset : {state.offset, flush_asked, flush_done}) AppendVarint(plain, offset);
  AppendString(plain, state.manifest.Encode());
  AppendString(plain, state.live_checkpoint);
  for (const SharedFile& file : files) {
    AppendString(plain, file.key);
    AppendVarint(plain, file.bytes);
    AppendVarint(plain, file.cold_keys.size());
    for (const std::string& key : file.cold_keys) AppendString(plain, key);
  }
  const std::string packed = storage::Compress(plain);
  return storage::Framed(storage::FrameKind::kSharedManifest, packed);
}

SharedManifest SharedManifest::Decode(std::string_view bytes) {
  const std::string plain = storage::Decompress(storage::Unframed(storage::FrameKind::kSharedManifest, bytes));
  ByteReader reader(plain);
  SharedManifest manifest = {storage::ReadFileNumber(reader), static_cast<uint32_t>(reader.Varint()),
                             static_cast<uint32_t>(reader.Varint()), std::string(reader.String())};
  manifest.state.offset = ReadLogOffset(reader);
  manifest.flush_asked = ReadLogOffset(reader);
  manifest.flush_done = ReadLogOffset(reader);
  manifest.state.manifest = storage::Manifest::Decode(reader.String());
  manifest.state.live_checkpoint = reader.String();
  manifest.files = FilesListedIn(manifest.state.manifest);
  for (SharedFile& file : manifest.files) {
    file.key = storage::ReadColdKey(reader);
    file.bytes = reader.Varint();
    file.cold_keys.resize(reader.Count());
    for (std::string& key : file.cold_keys) key = storage::ReadColdKey(reader);
  }
  return manifest;
}

std::vector<SharedFile> FilesListedIn(const storage::Manifest& manifest) {
  std::vector<SharedFile> files;
  for (const storage::Manifest::Partition& partition : manifest.partitions) {
    for (const uint64_t number : partition.blocks) files.push_back({.number = number});
  }
  for (const storage::ColdDay& day : manifest.days) files.push_back({.is_day_list = true, .number = day.number});
  return files;
}

std::string MarkOf(uint64_t manifest) { return fmt::format("{}{}", kMarkStart, manifest); }

std::optional<uint64_t> ManifestMarkedIn(std::string_view key) {
  const std::string_view name = key.substr(key.rfind('/') + 1);
  const size_t start = name.rfind(kMarkStart);
  if (start == std::string_view::npos) return std::nullopt;
  uint64_t manifest = 0;
  const char* const name_end = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + start + kMarkStart.size(), name_end, manifest);
  return error == std::errc() && end != name_end && *end == '.' ? std::optional(manifest) : std::nullopt;
}

}  // namespace kiln::cluster

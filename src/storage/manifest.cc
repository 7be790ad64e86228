#include "storage/manifest.h"

#include <string>

#include "base/bytes.h"
#include "storage/frame.h"
#include "storage/options.h"

namespace kiln::storage {

Manifest Manifest::Read(Env& env, const std::filesystem::path& path) {
  const auto file = env.Map(path);
  return InFile(path, [&] {
    const auto payload = ReadFrame(FrameKind::kManifest, file->bytes(), 0);
    if (!payload) FailDamaged("its checksum is wrong");
    ByteReader reader(*payload);
    Manifest manifest{std::vector<Partition>(reader.Count())};
    if (manifest.partitions.empty() || manifest.partitions.size() > kPartitionsMax) {
      FailDamaged("bad number of partitions");
    }
    for (Partition& partition : manifest.partitions) {
      partition.log_position = reader.Varint();
      partition.blocks.resize(reader.Count());
      for (uint64_t& block : partition.blocks) block = reader.Varint();
    }
    return manifest;
  });
}

void Manifest::Write(Env& env, const std::filesystem::path& path) const {
  std::string payload;
  AppendVarint(payload, partitions.size());
  for (const Partition& partition : partitions) {
    AppendVarint(payload, partition.log_position);
    AppendVarint(payload, partition.blocks.size());
    for (const uint64_t block : partition.blocks) AppendVarint(payload, block);
  }
  const std::filesystem::path draft = path.string() + ".new";
  const auto file = env.Create(draft);
  file->Append(FrameHeader(FrameKind::kManifest, 0, payload) + payload);
  file->Sync();
  env.Rename(draft, path);
  env.SyncDirectory(path.parent_path());
}

}  // namespace kiln::storage

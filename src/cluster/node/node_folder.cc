#include "cluster/node/node_folder.h"

#include <fmt/format.h>

#include "base/bytes.h"
#include "storage/layout.h"
#include "storage/whole_file.h"

namespace kiln::cluster {

std::optional<NodeFolder> NodeFolder::Read(Env& env, const std::filesystem::path& directory) {
  const storage::Layout layout{directory};
  if (env.Exists(layout.manifest()) || env.Exists(layout.blocks())) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("{} is a single node's data folder; give a node of a cluster another --data. To move the "
                            "samples, use `kiln export` and `kiln import`",
                            directory.string()));
  }
  if (!env.Exists(layout.node())) return std::nullopt;
  const auto file = env.Map(layout.node());
  return storage::InFile(layout.node(), [&] {
    const auto payload = storage::ReadFrame(storage::FrameKind::kNodeFolder, file->bytes(), 0);
    if (!payload) storage::FailDamaged("its checksum is wrong; remove it");
    ByteReader reader(*payload);
    return NodeFolder{std::string(reader.String()), std::string(reader.String())};
  });
}

void NodeFolder::Write(Env& env, const std::filesystem::path& directory) const {
  std::string payload;
  AppendString(payload, cluster_id);
  AppendString(payload, node_id);
  storage::ReplaceFile(env, storage::Layout{directory}.node(),
                       storage::Framed(storage::FrameKind::kNodeFolder, payload));
}

}  // namespace kiln::cluster

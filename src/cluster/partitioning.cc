#include "cluster/partitioning.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <string>

#include "model/labels.h"

namespace kiln::cluster {

uint32_t ClusterPartitionOf(std::string_view label_key, uint32_t partitions) {
  std::string kept;
  if (label_key.find("__") != std::string_view::npos) {
    ForEachLabel(label_key, [&](Label label) {
      if (label.name == "__type__" || label.name == "__unit__") return;
      AppendString(kept, label.name);
      AppendString(kept, label.value);
    });
    label_key = kept;
  }
  return static_cast<uint32_t>((XXH64(label_key.data(), label_key.size(), 0) >> 32) * partitions >> 32);
}

}  // namespace kiln::cluster

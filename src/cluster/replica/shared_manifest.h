#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/replica_store.h"

namespace kiln::cluster {

// A block or a day list in the shared store. Keys count from the partition's folder.
struct SharedFile {
  bool is_day_list = false;
  uint64_t number = 0;
  std::string key;
  uint64_t bytes = 0;
  std::vector<std::string> cold_keys;  // Of the Parquet files that a day list names.
};

// What a partition holds, as its owners publish it; see docs/format/cluster.md.
struct SharedManifest {
  uint64_t number = 0;  // 0 stands for a partition that has none yet.
  uint32_t partition = 0;
  uint32_t partitions = 0;
  std::string log_id;  // Empty if it suits any log, from offset 0.
  // Each is the offset after a flush record: the last that its publisher knew of, and the last that has been carried
  // out.
  int64_t flush_asked = 0;
  int64_t flush_done = 0;
  storage::SealedState state;
  std::vector<SharedFile> files;

  // Of all the objects that it needs.
  std::vector<std::string_view> Keys() const;

  std::string Encode() const;
  // Throws kCorrupt, and storage::NewerFormat.
  static SharedManifest Decode(std::string_view bytes);
};

// Without keys: the files that `manifest` lists.
std::vector<SharedFile> FilesListedIn(const storage::Manifest& manifest);

// Every object's name ends with the mark of the manifest that it was written for, and then with its kind.
std::string MarkOf(uint64_t manifest);
std::optional<uint64_t> ManifestMarkedIn(std::string_view key);

}  // namespace kiln::cluster

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::cluster {

enum class PartitionState {
  kLoading,     // Its files are being fetched and opened.
  kCatchingUp,  // It replays the log.
  kServing,
  kStuck,  // It can neither load nor apply the log, and answers no query. It keeps trying.
};

// `loading`, `catching_up`, `serving` or `stuck`.
std::string_view NameOf(PartitionState state);

// Counters run from when the partition was gained.
struct PartitionStatus {
  uint32_t partition = 0;
  PartitionState state = PartitionState::kLoading;
  int64_t offset = 0;      // Queries see every entry before this.
  int64_t end_offset = 0;  // Of the log, when last heard.
  uint64_t manifest = 0;   // The newest that this node has seen; 0 for none.
  int64_t published_offset = 0;
  // Why it is stuck, or else why it cannot publish, adopt or collect. Empty if all is well.
  std::string error;

  uint64_t publishes_total = 0;
  uint64_t adoptions_total = 0;  // Of others' manifests, in place.
  uint64_t loads_total = 0;      // Of a whole manifest; the first is the gain.
  uint64_t uploaded_bytes_total = 0;
  uint64_t downloaded_bytes_total = 0;
  uint64_t collected_objects_total = 0;
  uint64_t failures_total = 0;

  int64_t lag() const { return end_offset - offset; }
};

}  // namespace kiln::cluster

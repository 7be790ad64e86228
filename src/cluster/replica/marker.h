#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::cluster {

// An entry of the log that makes all replicas cut at the same offset, and names the one that is to publish.
struct CutMarker {
  uint64_t sender = 0;
  // What the sender had applied. If another marker lies between that and this one, that one has done the job.
  int64_t seen_offset = 0;

  std::string Encode() const;
  // Empty if the entry is of another kind. Throws kCorrupt, and storage::NewerFormat.
  static std::optional<CutMarker> Decode(std::string_view entry);
};

}  // namespace kiln::cluster

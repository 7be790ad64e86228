#include "cluster/replica/marker.h"

#include "base/bytes.h"
#include "storage/frame.h"

namespace kiln::cluster {

std::string CutMarker::Encode() const {
  std::string payload;
  AppendFixed(payload, sender);
  AppendFixed(payload, seen_offset);
  return storage::Framed(storage::FrameKind::kCutMarker, payload);
}

std::optional<CutMarker> CutMarker::Decode(std::string_view entry) {
  const auto payload = storage::ReadFrame(storage::FrameKind::kCutMarker, entry, 0);
  if (!payload) return std::nullopt;
  ByteReader reader(*payload);
  return CutMarker{reader.Fixed<uint64_t>(), reader.Fixed<int64_t>()};
}

}  // namespace kiln::cluster

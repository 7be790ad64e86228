#include "storage/replay.h"

#include <algorithm>

#include "storage/log_record.h"

namespace kiln::storage {

void ReplayLog(Log& log, std::span<const uint64_t> positions, bool repair, index::SeriesIndex& index,
               const std::function<void(const IndexedBatch&)>& visit) {
  RecordDecoder decoder(index, static_cast<uint32_t>(positions.size()));
  std::vector<bool> wanted(positions.size());
  log.Replay(std::ranges::min(positions), repair, [&](uint64_t segment, std::string_view frame) {
    for (size_t i = 0; i < positions.size(); ++i) wanted[i] = segment >= positions[i];
    for (ByteReader records(frame); !records.empty();) visit(decoder.Read(records, wanted));
  });
  log.RequireAllBefore(std::ranges::max(positions));
}

}  // namespace kiln::storage

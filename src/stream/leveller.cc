#include "stream/leveller.h"

#include <algorithm>

namespace kiln::stream {

std::shared_ptr<Partition> Leveller::Choose(std::span<const std::shared_ptr<Partition>> partitions,
                                            Clock::time_point now, int64_t now_ms) {
  const std::shared_ptr<Partition>* oldest = nullptr;
  int64_t oldest_ms = 0;
  bool must_wait = false;
  for (const std::shared_ptr<Partition>& partition : partitions) {
    Head& head = heads_[partition];
    const Message* message = partition->Peek();
    const bool is_awaited = message == nullptr && partition->IsBehind();
    if (is_awaited && !head.is_awaited) head.awaited_since = now;
    head.is_awaited = is_awaited;
    must_wait |= is_awaited && now < head.awaited_since + patience_;
    if (message == nullptr) continue;
    if (!head.time_ms || head.position != message->position) {
      head.position = message->position;
      head.time_ms = std::min(message->time_ms, now_ms);
    }
    if (oldest == nullptr || *head.time_ms < oldest_ms) {
      oldest = &partition;
      oldest_ms = *head.time_ms;
    }
  }
  if (heads_.size() > partitions.size()) {
    absl::erase_if(heads_, [&](const auto& entry) { return std::ranges::count(partitions, entry.first) == 0; });
  }
  return must_wait || oldest == nullptr ? nullptr : *oldest;
}

}  // namespace kiln::stream

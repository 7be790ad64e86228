#include "storage/live/positions.h"

namespace kiln::storage {
namespace {

template <typename Positions>
bool AdvanceIn(Positions& positions, std::string_view stream, StreamPosition position) {
  const auto known = positions.find(stream);
  if (known == positions.end()) return positions.emplace(stream, position).second;
  if (position <= known->second) return false;
  known->second = position;
  return true;
}

void AppendPosition(std::string& out, std::string_view stream, StreamPosition position) {
  AppendString(out, stream);
  AppendVarint(out, position.high);
  AppendVarint(out, position.low);
}

}  // namespace

bool StreamPositions::AdvanceRequest(std::string_view key, StreamPosition position) {
  const bool is_new = AdvanceIn(requests_, key, position);
  if (requests_.size() > request_order_.size()) request_order_.emplace_back(key);
  if (request_order_.size() > kRequestsMax) {
    requests_.erase(request_order_.front());
    request_order_.pop_front();
  }
  return is_new;
}

std::vector<bool> StreamPositions::Advance(const Deliveries& deliveries) {
  std::vector<bool> are_new;
  are_new.reserve(deliveries.messages.size());
  for (const Deliveries::Message& message : deliveries.messages) {
    const std::string_view stream = deliveries.streams[message.stream];
    are_new.push_back(deliveries.are_requests ? AdvanceRequest(stream, message.position)
                                              : AdvanceIn(streams_, stream, message.position));
  }
  return are_new;
}

void StreamPositions::AppendTo(std::string& out) const {
  AppendVarint(out, streams_.size());
  for (const auto& [stream, position] : streams_) AppendPosition(out, stream, position);
  AppendVarint(out, request_order_.size());
  for (const std::string& key : request_order_) AppendPosition(out, key, requests_.at(key));
}

StreamPositions StreamPositions::Read(ByteReader& reader) {
  StreamPositions positions;
  for (const bool are_requests : {false, true}) {
    for (size_t count = reader.Count(); count > 0; --count) {
      const std::string_view stream = reader.String();
      const StreamPosition position = {reader.Varint(), reader.Varint()};
      are_requests ? positions.AdvanceRequest(stream, position) : AdvanceIn(positions.streams_, stream, position);
    }
  }
  return positions;
}

}  // namespace kiln::storage

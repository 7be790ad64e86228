#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <deque>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "model/delivery.h"

namespace kiln::storage {

// How far each stream has been counted. Not thread-safe.
class StreamPositions {
 public:
  static constexpr size_t kRequestsMax = 250'000;

  // Says for each message whether it is new, and from now on it is not.
  std::vector<bool> Advance(const Deliveries& deliveries);

  void AppendTo(std::string& out) const;
  static StreamPositions Read(ByteReader& reader);

 private:
  bool AdvanceRequest(std::string_view key, StreamPosition position);

  absl::btree_map<std::string, StreamPosition, std::less<>> streams_;
  absl::flat_hash_map<std::string, StreamPosition> requests_;
  std::deque<std::string> request_order_;  // The oldest first.
};

}  // namespace kiln::storage

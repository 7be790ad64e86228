#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/nccl/library.h"
#include "gpu/nccl/port.h"

namespace kiln::gpu {

// One rank of a communicator. It has neither of these if another process runs it.
struct NcclRank {
  std::shared_ptr<const Nccl> library;
  std::unique_ptr<Port> port;
};

// This process's ranks of one communicator, which does not block. All calls but the const ones must come from one
// thread. They throw kUnavailable if NCCL fails or the deadline passes, and only the destructor may follow that.
class NcclRanks {
 public:
  using Deadline = std::chrono::steady_clock::time_point;
  // The first `bytes` of a rank's slot.
  struct Message {
    uint32_t sender;
    size_t bytes;
  };

  explicit NcclRanks(std::vector<NcclRank> ranks);
  // Aborts whatever is under way.
  ~NcclRanks();

  uint32_t size() const { return static_cast<uint32_t>(ranks_.size()); }
  // Null for another process's rank.
  Port* port(uint32_t rank) const { return ranks_[rank].port.get(); }
  // Each port's buffer has a slot for each rank.
  size_t slot_bytes() const { return slot_bytes_; }
  std::byte* Slot(uint32_t at_rank, uint32_t sender) const {
    return port(at_rank)->buffer().data() + sender * slot_bytes_;
  }

  // Processes that share a communicator need the same `id`.
  void Join(std::optional<Nccl::UniqueId> id, Deadline deadline);
  // Copies each message to the same slot of `root`, which is not among the senders.
  void Exchange(uint32_t root, std::span<const Message> messages, Deadline deadline);

 private:
  template <typename Calls>
  void InGroup(Calls&& calls);
  bool IsSettled(uint32_t rank, std::string_view work) const;
  void Await(std::span<const uint32_t> ranks, std::string_view work, Deadline deadline) const;

  std::vector<NcclRank> ranks_;
  std::vector<uint32_t> local_;
  std::vector<const Nccl*> libraries_;  // Each once.
  std::vector<Nccl::Communicator> communicators_;
  size_t slot_bytes_ = 0;
};

}  // namespace kiln::gpu

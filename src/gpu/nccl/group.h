#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "gpu/nccl/ranks.h"

namespace kiln::gpu {

struct NcclOptions {
  std::optional<Nccl::UniqueId> id;  // Only if other processes run some of the ranks.
  std::chrono::milliseconds start_timeout{60'000};
  // For one buffer's worth, which may be the first between two ranks and have to connect them.
  std::chrono::milliseconds timeout{5000};
};

// Gathers bytes from several GPUs on one of them, with NCCL. A thread of its own makes all of NCCL's calls, so that
// collectives never interleave, and a call that hangs holds up its caller for at most twice the time-out. Thread-safe.
class NcclGroup {
 public:
  struct Piece {
    uint32_t rank;
    const void* from;  // On that rank's GPU, and finished.
    void* to;          // On the root's, and ready to be written.
    size_t bytes;
  };

  // Returns once a trial gather has given the right bytes. Throws kUnavailable, saying why, if it does not.
  NcclGroup(std::vector<NcclRank> ranks, const NcclOptions& options);
  ~NcclGroup();

  // False for good once a gather has failed.
  bool is_up() const { return is_up_; }

  // Each rank but `root` has at most one piece. Other processes with ranks must make the same call. False if the pieces
  // have not arrived in this process: NCCL is down, has failed, or is long busy with others, or `root` is not here.
  // Either way, their memory is not touched after the return.
  [[nodiscard]] bool Gather(uint32_t root, std::span<const Piece> pieces);

 private:
  struct Desk;

  // On the group's thread.
  void Run(std::chrono::milliseconds timeout, std::function<void(NcclRanks&, NcclRanks::Deadline)> work);
  void Move(uint32_t root, std::span<const Piece> pieces, std::chrono::milliseconds timeout);
  void TryOut(std::chrono::milliseconds timeout);
  void Dismiss();
  void Stop();

  std::chrono::milliseconds timeout_;
  std::shared_ptr<Desk> desk_;  // Shared with the thread, which is left behind if it hangs.
  std::thread thread_;
  std::timed_mutex turn_;
  std::atomic<bool> is_up_ = true;
};

}  // namespace kiln::gpu

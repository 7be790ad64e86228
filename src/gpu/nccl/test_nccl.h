#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gpu/nccl/ranks.h"

namespace kiln::gpu {

enum class NcclFault {
  kNone,
  kRefuses,       // A call within the group returns an error.
  kFailsLater,    // The communicators report one.
  kNeverStarts,   // They stay in progress.
  kNeverEnds,     // Their streams stay busy.
  kBlocks,        // The end of the group does not return until Release.
  kLosesTheBytes  // All seems well, and nothing arrives.
};

// For tests: a stand-in for NCCL and for the GPUs' ports, whose memory is RAM. As with the real one, work is in
// progress for a while, then runs on its stream, and only at the end of that arrives. Thread-safe.
class FakeNccl {
 public:
  FakeNccl();

  // They may outlive this.
  std::vector<NcclRank> NewRanks(uint32_t count, size_t buffer_bytes) const;
  // Strikes the group of calls that follows `spared` more. Joining is one group, and so is each exchange.
  void PlantFault(uint64_t spared, NcclFault fault) const;
  void Release() const;

  uint64_t groups() const;
  // Made and not aborted.
  int communicators() const;
  // The calls so far that NCCL's manual forbids.
  std::vector<std::string> misuses() const;

  struct World;

 private:
  std::shared_ptr<World> world_;
};

}  // namespace kiln::gpu

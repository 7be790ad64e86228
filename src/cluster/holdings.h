#pragma once

#include <cstdint>
#include <memory>

#include "base/interrupt.h"
#include "storage/database.h"

namespace kiln::cluster {

// The partitions that this node holds, as queries see them. Thread-safe.
class Holdings {
 public:
  virtual ~Holdings() = default;

  // The partition's data, once it shows every entry of the log before `offset`; only to be read. With an offset of 0,
  // once it has caught up since it was gained. It stays readable while it is held, even if the partition goes to
  // another node. Throws kUnavailable, saying why: at once if the partition is not this node's or is stuck, or else
  // after `wait_ms`.
  virtual std::shared_ptr<storage::Database> Reach(uint32_t partition, int64_t offset, int64_t wait_ms,
                                                   const Interrupt& interrupt) = 0;
};

}  // namespace kiln::cluster

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/env.h"
#include "base/time.h"
#include "compute/accelerator.h"
#include "storage/live/rule.h"

namespace kiln::objects {
class ObjectStore;
}
namespace kiln::tuning {
struct Tuner;
}

namespace kiln::storage {

class Commons;

inline constexpr uint32_t kPartitionsMax = 64;

struct Options {
  std::filesystem::path directory;
  Env* env = &Env::System();
  // Null keeps everything on the CPU, with no hot tier.
  std::shared_ptr<compute::Accelerator> accelerator;
  size_t threads = 0;       // For scans and bulk loads; 0 means all cores.
  uint32_t partitions = 4;  // Counts only when the folder is created.
  // Changes nothing in the folder, which must exist; writes throw.
  bool read_only = false;
  // Holds writes to the process's limits on series and times, and look-ups to its limit on a query's time, as a server
  // must. A bulk load is never limited.
  bool serves_clients = false;

  // Ages count back from the newest sample, or from now if that is earlier.
  int64_t hot_age_ms = kDayMs;
  int64_t warm_age_ms = 7 * kDayMs;
  std::optional<uint64_t> hot_bytes;    // By default 60% of the GPU's memory.
  std::optional<uint64_t> warm_bytes;   // By default half of the RAM. RamShares divides it.
  std::optional<int64_t> retention_ms;  // By default all is kept.

  // A folder, or `s3://bucket/prefix`. By default where the data folder last had it, and at first its `cold` folder.
  std::string cold;
  // Without this, blocks that are due for the cold tier stay as they are, for a server to move.
  bool spills = true;

  // Have distinct names. By default the folder keeps the rules that it last had.
  std::optional<std::vector<LiveRule>> live_rules;

  // Chooses the back end of each query, the shape of its launches and how long writes are gathered. Null tunes nothing.
  std::shared_ptr<tuning::Tuner> tuner;
  // Where that does not choose, a query that selects fewer series than this runs on the CPU.
  size_t accelerated_series_min = 32;
  // A partition is sealed when the head holds more than this, and more than its allowance for each series.
  uint64_t head_bytes_min = 32 << 20;
  // A partition is sealed when the log grows past this, which bounds the replay after a crash.
  uint64_t log_bytes_max = uint64_t{1} << 30;
  // The same for the live windows' log, unless their checkpoint is large.
  uint64_t live_log_bytes_max = 128 << 20;
  // A cold file is cut into row groups of about this many rows, and holds about 256 of them.
  uint32_t row_group_rows = 128 << 10;
  // Without this no thread is started, and only Flush, Settle and a full head do the background work.
  bool works_in_background = true;

  // A ReplicaStore, and no other, has these two.
  std::shared_ptr<Commons> commons;
  std::shared_ptr<objects::ObjectStore> cold_store;  // In place of `cold`.
  bool is_replica() const { return commons != nullptr; }
};

}  // namespace kiln::storage

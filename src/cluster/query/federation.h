#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "cluster/holdings.h"
#include "cluster/log.h"
#include "cluster/roster.h"
#include "net/http_options.h"
#include "storage/database.h"

namespace kiln::cluster {

// Takes a POST, whose body goes to Federation::Answer; and answers 200 with what that returns.
inline constexpr std::string_view kPeerRoute = "/api/v1/cluster/peer";

struct FederationOptions {
  // This node, as in Owner.
  std::string node;
  std::string replica_set;
  std::shared_ptr<const net::HttpOptions> http;  // For requests to other nodes.
  size_t threads = 0;                            // 0 means all cores.

  // An owner that is silent or behind for this long is passed over for another replica.
  int64_t patience_ms = 1500;
  // A partition that no owner serves for this long fails the query.
  int64_t owner_wait_ms = 15'000;
  // A snapshot is dropped once the node that opened it has been silent for this long.
  int64_t lease_ms = 30'000;
};

// Counted from the start, on the side that asks.
struct FederationCounts {
  uint64_t requests = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t failovers = 0;
  uint64_t partial_reads = 0;
  uint64_t open_snapshots = 0;  // Now, on the side that answers.
};

// Reads a whole cluster as one source, and does this node's part when other nodes do. Thread-safe.
class Federation {
 public:
  // Borrows all but the options.
  Federation(FederationOptions options, Log& log, const Roster& roster, Holdings& holdings);
  ~Federation();

  // Cheap. It must not outlive the federation.
  std::unique_ptr<storage::Reader> NewReader(const storage::ReadTerms& terms);
  // A failure is an answer too. The sender must be known to be a node: it can read everything.
  std::string Answer(std::string_view request);

  FederationCounts counts() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln::cluster

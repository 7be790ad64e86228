#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cluster/query/peers.h"
#include "cluster/query/shard.h"
#include "cluster/query/wire.h"
#include "cluster/roster.h"

namespace kiln::cluster {

// Partitions that another node holds, or this one. What another replica might do better throws compute::SnapshotLost;
// the rest, what the owner threw.
class RemoteShard : public Shard {
 public:
  // Borrows `peers`.
  RemoteShard(Peers& peers, Owner owner, int64_t patience_ms, Interrupt interrupt);
  RemoteShard(const RemoteShard&) = delete;
  RemoteShard& operator=(const RemoteShard&) = delete;
  ~RemoteShard() override;

  // Call it first. The shard is of the partitions that are not declined.
  std::vector<wire::Decline> Open(const wire::Opening& opening);

  Listing List(size_t selection) override;
  promql::Partial Scan(const compute::ScanRequest& request, const Rows& rows) override;
  promql::Partial Evaluate(const promql::Query& query, const promql::Plan& plan,
                           const promql::Fragment& fragment) override;
  std::vector<Samples> ReadSamples(size_t selection, uint32_t first_row, uint32_t rows_max) override;
  LabelTable Series() override;
  storage::Status Status() override;
  std::vector<compute::ScanStats> stats() const override { return stats_; }

 private:
  template <typename Answer, typename... Arguments>
  Answer Ask(wire::Verb verb, const Arguments&... arguments);

  Peers& peers_;
  const Owner owner_;
  const int64_t patience_ms_;
  const Interrupt interrupt_;
  const uint64_t session_;
  bool has_sent_query_ = false;
  std::vector<compute::ScanStats> stats_;
};

}  // namespace kiln::cluster

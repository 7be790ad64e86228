#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/slots.h"
#include "ingest/report.h"
#include "promql/engine.h"
#include "server/write_gate.h"
#include "storage/status.h"

namespace kiln::compute {
class Accelerator;
}

namespace kiln::server {

// What the server says about itself at /metrics. Thread-safe.
class Metrics {
 public:
  // Borrows `accelerator`, which is null if there is none.
  explicit Metrics(compute::Accelerator* accelerator);
  ~Metrics();

  // `route` is a pattern from the table of routes, never a client's own text.
  void CountRequest(std::string_view route, int status);
  void CountQuery(const promql::QueryStats& stats);
  void CountIngest(std::string_view protocol, const ingest::Report& report);
  // An HTTP write that had its turn, whatever came of it.
  void CountWrite(uint64_t body_bytes, double seconds);
  // Counts nothing for a success.
  void CountWriteStatus(int status);
  void CountShed(uint64_t samples);

  // What `text` gives is added to Text. Before the first call of that.
  void Include(std::function<std::string()> text) { included_.push_back(std::move(text)); }

  // In Prometheus's text format.
  std::string Text(const storage::Status& status, const WriteGate::Line& writes, Slots::Line queries) const;

 private:
  struct Families;
  compute::Accelerator* accelerator_;
  std::unique_ptr<Families> families_;
  std::vector<std::function<std::string()>> included_;
};

}  // namespace kiln::server

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "gpu/device.h"
#include "ingest/report.h"
#include "promql/engine.h"
#include "server/write_gate.h"
#include "storage/status.h"

namespace kiln::server {

// What the server says about itself at /metrics. Thread-safe.
class Metrics {
 public:
  // Borrows `gpu`, which is null if there is none.
  explicit Metrics(const gpu::Device* gpu);
  ~Metrics();

  // `route` is a pattern from the table of routes, never a client's own text.
  void CountRequest(std::string_view route, int status);
  void CountQuery(const promql::QueryStats& stats);
  void CountIngest(std::string_view protocol, const ingest::Report& report);
  void CountShed(uint64_t samples);

  // What `text` gives is added to Text. Before the first call of that.
  void Include(std::function<std::string()> text) { included_ = std::move(text); }

  // In Prometheus's text format.
  std::string Text(const storage::Status& status, const WriteGate::Line& writes) const;

 private:
  struct Families;
  const gpu::Device* gpu_;
  std::unique_ptr<Families> families_;
  std::function<std::string()> included_ = [] { return std::string(); };
};

}  // namespace kiln::server

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "access/fair_queue.h"
#include "access/scoped_metadata.h"
#include "base/env.h"
#include "base/limits.h"
#include "base/time.h"
#include "cluster/node/member.h"
#include "model/metadata.h"
#include "promql/engine.h"
#include "server/guard.h"
#include "server/http_message.h"
#include "server/metrics.h"
#include "server/write_gate.h"
#include "storage/database.h"

namespace kiln::doctor {
struct Settings;
}

namespace kiln::tuning {
struct Tuner;
}

namespace kiln::server {

class Call;
class Monitor;
struct Route;
struct RouteMatch;

// The doctor's history of a large fleet takes most of a gigabyte.
inline constexpr size_t kExaminationsAtOnceMax = 2;

struct ApiOptions {
  Env* env = &Env::System();
  compute::Accelerator* accelerator = nullptr;                          // Borrowed, for /metrics.
  uint64_t query_memory_bytes_max = LimitOf(Limit::kQueryMemoryBytes);  // As promql::Query takes it.
  size_t queries_at_once_max = LimitOf(Limit::kQueriesAtOnce);          // Further ones wait.
  uint64_t decoded_bytes_max = LimitOf(Limit::kDecodedBytes);
  promql::Features features;
  int64_t query_timeout_ms = LimitMsOf(Limit::kQueryMs);  // A request may ask for less.
  int64_t lookback_ms = 5 * kMinuteMs;                    // Unless a request gives its own.
  std::map<std::string, std::string> flags;  // For /api/v1/status/flags: names without dashes, and no secrets.
  std::optional<int64_t> retention_ms;       // For /api/v1/status/runtimeinfo.
  WriteLimits writes;
  GuardOptions guard;
  std::shared_ptr<const doctor::Settings> doctor;  // Null for the defaults.
  size_t threads = 0;                              // For the doctor's rules; 0 means all cores.
  // For /api/v1/status/tuning: the store's tuner, or null; and the GPU's clock-event reasons, where they can be read.
  std::shared_ptr<tuning::Tuner> tuner;
  std::function<std::optional<uint64_t>()> clock_events = [] { return std::nullopt; };
};

// What the routes share.
struct Services {
  explicit Services(ApiOptions api_options)
      : options(std::move(api_options)), metrics(options.accelerator), query_slots(options.queries_at_once_max) {}

  const ApiOptions options;
  Metrics metrics;
  access::FairQueue query_slots;
  // For queries that find none of those free, for as long as they are light.
  const size_t light_queries_max = options.queries_at_once_max / 4;
  access::FairQueue light_query_slots{light_queries_max};
  // Exports last as long as their clients take to read, so they have slots of their own.
  access::FairQueue export_slots{LimitOf(Limit::kExportsAtOnce)};
  access::FairQueue doctor_slots{kExaminationsAtOnceMax};
  WriteGate write_gate{options.writes};
  std::atomic<cluster::Member*> member = nullptr;  // Null for a single node.
  Guard guard{options.guard, *options.env, member};
  access::ScopedMetadata metadata;
  std::atomic<Monitor*> monitor = nullptr;
  std::atomic<int64_t> subquery_step_ms = kMinuteMs;

  const int64_t started_ms = options.env->NowMs();
  std::atomic<int64_t> configured_ms = started_ms;
  std::atomic<bool> last_reload_succeeded = true;
  std::atomic<int64_t> next_loss_warning_ms = 0;

 private:
  friend class Api;
  friend class Call;

  std::atomic<storage::Database*> store_ = nullptr;
};

// Kiln's HTTP API, apart from any socket. Thread-safe.
class Api : public WriteScreen {
 public:
  explicit Api(ApiOptions options) : services_(std::move(options)) {}

  // Until this is called, routes that need the store answer 503. `store` must outlive every later request.
  void Attach(storage::Database& store) { services_.store_ = &store; }
  // Makes it a node of a cluster, and must come before the store. `member` must outlive every later request.
  void Join(cluster::Member& member) { services_.member = &member; }
  // Until this is called, there are no targets, rules or alerts to show. `monitor` must outlive every later request.
  void Attach(Monitor& monitor) { services_.monitor = &monitor; }

  // For a subquery that gives none: the configuration's evaluation interval.
  void SetSubqueryStep(int64_t step_ms) { services_.subquery_step_ms = step_ms; }
  // For /api/v1/status/runtimeinfo, after each attempt to load the configuration.
  void NoteReload(bool succeeded);
  // What /api/v1/metadata shows.
  MetadataStore& metadata() { return services_.metadata.For(nullptr); }
  Metrics& metrics() { return services_.metrics; }
  // What /metrics shows, once the store is attached.
  std::string MetricsText();

  // A failure is an answer too.
  Response Handle(const Request& request);

  std::optional<Response> Deny(const Request& head) override;
  bool IsWrite(const Request& head) const override;
  bool IsOverloaded() const override { return services_.write_gate.IsOverloaded(); }
  Response TurnAway(const Request& head, std::string_view cause) override;

 private:
  Response Dispatch(const RouteMatch& match, const Request& request);
  static Response WriteInTurn(const Route& route, Call& call);
  void Count(const Route* route, int status);

  Services services_;
};

}  // namespace kiln::server

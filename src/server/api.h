#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "base/env.h"
#include "ingest/limits.h"
#include "server/http_message.h"
#include "server/metrics.h"
#include "server/slots.h"
#include "storage/store.h"

namespace kiln::server {

struct ApiOptions {
  Env* env = &Env::System();
  std::string backend = "cpu";          // For /metrics.
  uint64_t query_memory_bytes_max = 0;  // As promql::Query takes it.
  size_t queries_at_once_max = 20;      // Further ones wait.
  uint64_t decoded_bytes_max = ingest::kDecodedBytesMaxDefault;
};

// What the routes share.
struct Services {
  explicit Services(ApiOptions api_options)
      : options(std::move(api_options)), metrics(options.backend), query_slots(options.queries_at_once_max) {}

  const ApiOptions options;
  Metrics metrics;
  Slots query_slots;
  std::atomic<storage::Store*> store = nullptr;
};

// Kiln's HTTP API, apart from any socket. Thread-safe.
class Api {
 public:
  explicit Api(ApiOptions options) : services_(std::move(options)) {}

  // Until this is called, routes that need the store answer 503. `store` must outlive every later request.
  void Attach(storage::Store& store) { services_.store = &store; }

  // A failure is an answer too.
  Response Handle(const Request& request);

 private:
  Services services_;
};

}  // namespace kiln::server

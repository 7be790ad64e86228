#pragma once

#include <fmt/format.h>

#include "base/error.h"
#include "base/thread_pool.h"
#include "model/delivery.h"
#include "server/http_message.h"
#include "tuning/stages.h"

namespace kiln::server {

// Delivers the batches of one request as the parts of its Idempotency-Key, if it has one, so that live windows count
// them once. A decoder cuts the same body into the same batches. The time until each batch counts as parsing.
// Not thread-safe.
class RequestSink : public Sink {
 public:
  // Borrows `destination`. Each `sender` has keys of its own. Throws kBadInput if the key is too long.
  RequestSink(const Request& request, std::string_view sender, DeliverySink& destination) : destination_(destination) {
    constexpr size_t kKeyBytesMax = 255;
    const std::string_view key = request.Header("idempotency-key");
    if (key.size() > kKeyBytesMax) {
      throw Error(ErrorKind::kBadInput, fmt::format("an Idempotency-Key may have at most {} bytes", kKeyBytesMax));
    }
    if (!key.empty()) deliveries_.streams.Add(sender.empty() ? std::string(key) : fmt::format("{}\n{}", sender, key));
  }

  void Write(const Batch& batch) override {
    static const size_t cores = UsableCores();
    tuning::CountStage(tuning::Stage::kParsing, {parsing_.Seconds()}, cores);
    if (deliveries_.streams.size() > 0)
      deliveries_.messages = {{0, static_cast<uint32_t>(batch.events()), {.low = parts_++}}};
    destination_.Deliver(batch, deliveries_);
    parsing_ = {};
  }

 private:
  DeliverySink& destination_;
  Deliveries deliveries_{.are_requests = true};
  uint64_t parts_ = 0;
  Stopwatch parsing_;
};

}  // namespace kiln::server

#pragma once

#include <fmt/format.h>

#include "base/error.h"
#include "base/thread_pool.h"
#include "ingest/report.h"
#include "model/delivery.h"
#include "model/partial_write.h"
#include "server/errors.h"
#include "server/http_message.h"
#include "tuning/stages.h"

namespace kiln::server {

// Delivers the batches of one request as the parts of its Idempotency-Key, if it has one, so that live windows count
// them once. A decoder cuts the same body into the same batches. The time until each batch counts as parsing.
// It goes on when limits keep samples out, unless a retry would help. Not thread-safe.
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
    try {
      destination_.Deliver(batch, deliveries_);
    } catch (const PartialWrite& partial) {
      // Later batches wait for the retry too, or live windows would take this one's events for a redelivery.
      if (partial.is_worth_retrying()) throw Refusal(503, fmt::format("send this write again: {}", partial.what()));
      if (refusal_.empty()) refusal_ = partial.what();
      refused_events_ += partial.losses.size();
      for (const PartialWrite::Loss& loss : partial.losses) refused_samples_ += loss.samples;
    }
    parsing_ = {};
  }

  uint64_t refused_samples() const { return refused_samples_; }
  // A decoder's report, in which the events that lost samples to a limit count as rejected.
  ingest::Report WithRefusals(ingest::Report report) const {
    if (refusal_.empty()) return report;
    if (!report.ok()) report.first_bad_reason += "; also, " + refusal_;
    report.Reject(0, refusal_, refused_events_);
    report.events -= refused_events_;
    report.samples -= refused_samples_;
    return report;
  }

 private:
  DeliverySink& destination_;
  Deliveries deliveries_{.are_requests = true};
  uint64_t parts_ = 0;
  Stopwatch parsing_;
  std::string refusal_;  // The first.
  uint64_t refused_events_ = 0;
  uint64_t refused_samples_ = 0;
};

}  // namespace kiln::server

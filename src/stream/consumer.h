#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingest/push_options.h"
#include "ingest/report.h"
#include "model/delivery.h"
#include "stream/source.h"
#include "tuning/batch_tuner.h"

namespace kiln::stream {

struct ConsumerOptions {
  std::vector<std::string> labels;  // As EventOptions has them.
  ingest::PushOptions push;
  // A micro-batch is written when it is this large, or this old and the one before is stored. With no
  // `batch_wait`, it only keeps a short distance from the one before, so a message that comes alone does not wait.
  size_t batch_bytes = 2 << 20;
  std::optional<std::chrono::milliseconds> batch_wait;
  tuning::BatchTuner* batch_tuner = nullptr;  // Borrowed. It takes the place of `batch_bytes`.
  std::chrono::milliseconds dead_letter_wait{10'000};
  std::chrono::milliseconds partition_wait{3000};  // The Leveller's patience.
  // Gets the counts of each micro-batch that was stored.
  std::function<void(const ingest::Report&)> on_stored;
};

// Reads a source into a sink for as long as it lives. One thread decodes a micro-batch while another stores the one
// before, so it holds two. A message is acknowledged only when it and all before it are stored.
class Consumer {
 public:
  // Borrows `sink`.
  Consumer(std::unique_ptr<Source> source, DeliverySink& sink, ConsumerOptions options);
  // Stores and acknowledges what it has taken, unless the sink refuses, and closes the source.
  ~Consumer();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace kiln::stream

#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ingest/push_options.h"
#include "ingest/report.h"
#include "model/delivery.h"
#include "stream/source.h"

namespace kiln::stream {

struct ConsumerOptions {
  std::vector<std::string> labels;  // As EventOptions has them.
  ingest::PushOptions push;
  // A micro-batch is written when it is this large, or this old and the one before is stored.
  size_t batch_bytes = 2 << 20;
  std::chrono::milliseconds batch_wait{2};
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

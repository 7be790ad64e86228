#pragma once

#include "ingest/events.h"
#include "ingest/push_options.h"
#include "stream/source.h"

namespace kiln::stream {

// Decodes messages as events or remote write, by their content-type header or else their content. Not thread-safe.
class MessageDecoder {
 public:
  MessageDecoder(std::vector<std::string> labels, const ingest::PushOptions& push)
      : events_{.labels = std::move(labels)}, push_(push) {}

  // As ingest::DecodeEvents. The same message always gives the same batches. An empty one gives none.
  ingest::Report Decode(const Message& message, Sink& sink);

 private:
  ingest::EventOptions events_;
  const ingest::PushOptions push_;
};

}  // namespace kiln::stream

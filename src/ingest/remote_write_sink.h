#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

#include "model/batch.h"

namespace kiln::ingest {

// Turns batches into the bodies of remote write 1.0 requests, keeping every value's bits and each series' order.
// It holds nothing back between calls. Thread-safe if `send` is.
class RemoteWriteSink : public Sink {
 public:
  static constexpr size_t kRequestBytesDefault = 8 << 20;

  // Posts one body, with `Content-Type: application/x-protobuf` and `Content-Encoding: snappy`, or throws.
  using Send = std::function<void(std::string_view body)>;

  // A request ends once it holds `request_bytes` before compression.
  explicit RemoteWriteSink(Send send, size_t request_bytes = kRequestBytesDefault)
      : send_(std::move(send)), request_bytes_(request_bytes) {}

  void Write(const Batch& batch) override;

 private:
  Send send_;
  size_t request_bytes_;
};

}  // namespace kiln::ingest

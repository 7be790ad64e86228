#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/result.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "columnar/parquet_file.h"

namespace kiln::columnar {

// Holds what Arrow writes until Deliver. So no exception of the output passes through Arrow, and nothing that Arrow's
// destructors write gets out.
class HeldOutput : public arrow::io::OutputStream {
 public:
  explicit HeldOutput(Output output) : output_(std::move(output)) {}

  uint64_t position() const { return delivered_bytes_ + held_.size(); }
  // From a position that is not yet delivered, to the end.
  std::string_view Since(uint64_t position) const {
    return std::string_view(held_).substr(position - delivered_bytes_);
  }

  // Once the output has thrown, nobody knows what it took, so later calls throw kInternal.
  void Deliver() {
    KILN_CHECK(!failed_);
    failed_ = true;
    output_(held_);
    failed_ = false;
    delivered_bytes_ += held_.size();
    held_.clear();
  }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t bytes) override {
    held_.append(static_cast<const char*>(data), bytes);
    return {};
  }
  arrow::Result<int64_t> Tell() const override { return static_cast<int64_t>(position()); }
  arrow::Status Close() override { return {}; }
  bool closed() const override { return false; }

 private:
  Output output_;
  std::string held_;
  uint64_t delivered_bytes_ = 0;
  bool failed_ = false;
};

}  // namespace kiln::columnar

#pragma once

namespace kiln::gpu {

// Shows its lifetime as an NVTX range of its thread. With no profiler attached it costs two calls that do nothing.
class Trace {
 public:
  explicit Trace(const char* name);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();
};

}  // namespace kiln::gpu

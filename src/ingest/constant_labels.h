#pragma once

#include <span>
#include <string>
#include <utility>

#include "model/batch.h"

namespace kiln::ingest {

// Passes batches on, with each of some labels added where an event has none of that name. An event's own label stays,
// or series that differ only in it would become one. Not thread-safe.
class ConstantLabelSink : public Sink {
 public:
  // Borrows both.
  ConstantLabelSink(std::span<const std::pair<std::string, std::string>> labels, Sink& sink)
      : labels_(labels), sink_(sink) {}

  void Write(const Batch& batch) override;

 private:
  std::span<const std::pair<std::string, std::string>> labels_;
  Sink& sink_;
  Batch labelled_;
};

}  // namespace kiln::ingest

#pragma once

#include <span>
#include <string_view>

#include "model/batch.h"
#include "storage/database.h"

namespace kiln::storage {

// The way in for series that Kiln writes itself. They are stored and queried like any other, but the tiers' counts
// leave them out, and no age counts back from them. Thread-safe.
class OwnSink : public Sink {
 public:
  // Given `metrics`, only those are Kiln's own, and the rest of a batch is the user's. Borrows both arguments.
  explicit OwnSink(Database& database, std::span<const std::string_view> metrics = {})
      : database_(database), metrics_(metrics) {}
  // For the few series in which Kiln describes itself and its findings. No limit refuses them.
  static OwnSink PastLimits(Database& database) {
    OwnSink sink(database);
    sink.is_limited_ = false;
    return sink;
  }

  void Write(const Batch& batch) override;

 private:
  Database& database_;
  std::span<const std::string_view> metrics_;
  bool is_limited_ = true;
};

}  // namespace kiln::storage

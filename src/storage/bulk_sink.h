#pragma once

#include <memory>

#include "model/batch.h"
#include "storage/store.h"

namespace kiln::storage {

// Gathers batches in bounded memory and loads them into a store as history, past the log and the head.
// Nothing is certain to be stored before Finish returns. Not thread-safe.
class BulkSink : public Sink {
 public:
  static constexpr size_t kHeldSamplesDefault = 16 << 20;

  // Borrows `store`.
  explicit BulkSink(Store& store, size_t held_samples_max = kHeldSamplesDefault);
  ~BulkSink() override;

  void Write(const Batch& batch) override;
  // Loads what is still held, and flushes the store.
  void Finish();

 private:
  class Held;
  void LoadHeld();

  Store& store_;
  size_t held_samples_max_;
  std::unique_ptr<Held> held_;
};

}  // namespace kiln::storage

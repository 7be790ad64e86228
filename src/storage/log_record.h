#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "index/series_index.h"
#include "storage/indexed_batch.h"

// Batches as the log holds them, in columns; see docs/format/files.md. A record names metrics and label sets by number,
// and spells out only those that replay could not know yet.
namespace kiln::storage {

// All of a record that does not depend on what the log holds, so that each writer can make its own beforehand.
struct DraftRecord {
  // Borrows `indexed`.
  DraftRecord(const IndexedBatch& indexed, uint32_t partitions);
  // About what the record takes, if it spells nothing out.
  size_t bytes() const { return columns.size() + batch.field_values.size() * sizeof(double) + kLengthsBytes; }

  static constexpr size_t kLengthsBytes = 16;

  const IndexedBatch& batch;
  std::vector<uint32_t> event_sets;
  std::vector<uint32_t> metrics;  // Each that the batch has, perhaps more than once.
  std::string columns;            // Those between the spellings and the values.
};

// Not thread-safe.
class RecordEncoder {
 public:
  // Borrows `index`.
  RecordEncoder(const index::SeriesIndex& index, uint32_t partitions) : index_(index), partitions_(partitions) {}

  void Append(const DraftRecord& record, std::string& frame);
  // Call when replay may start at the next record for these partitions, or when a record was lost.
  void Forget(const std::vector<bool>& partitions);

 private:
  static constexpr uint8_t kNotSpelled = UINT8_MAX;

  const index::SeriesIndex& index_;
  uint32_t partitions_;
  std::vector<bool> spelled_metrics_;
  std::vector<uint8_t> spelled_partitions_;  // By label set: its partition, once the log spells it.
};

// Reads the records of a log in order. Throws kCorrupt.
class RecordDecoder {
 public:
  // Adds what the records spell to `index`, which it borrows.
  RecordDecoder(index::SeriesIndex& index, uint32_t partitions) : index_(index), partitions_(partitions) {}

  // The next record of a frame, with only the events of the `wanted` partitions. Its series are not looked up.
  IndexedBatch Read(ByteReader& frame, const std::vector<bool>& wanted);

 private:
  using Numbers = absl::flat_hash_map<uint64_t, uint32_t>;  // From the writer's to this process's.

  index::SeriesIndex& index_;
  uint32_t partitions_;
  Numbers metrics_;
  Numbers label_sets_;
};

}  // namespace kiln::storage

#pragma once

#include <memory>

#include "ingest/events.h"

namespace arrow {
class RecordBatch;
class Schema;
}  // namespace arrow

namespace kiln::ingest {

// Makes an event of each row of Arrow record batches, by the rules of docs/ingest.md, and writes them to a sink in
// batches of bounded size. In the report a line is a row, counted from 1 through all batches. Not thread-safe.
class RecordBatchDecoder {
 public:
  // Borrows `sink`, and `budget`, which is charged for the names and labels that it spells out, and may be null.
  // Throws kBadInput if events cannot have these columns.
  RecordBatchDecoder(const arrow::Schema& schema, const EventOptions& options, Sink& sink,
                     TextBudget* budget = nullptr);
  ~RecordBatchDecoder();

  // `rows` has the schema's types, and is valid: ValidateFull would pass it, but for text that is not UTF-8.
  void Add(const arrow::RecordBatch& rows);
  // Writes what is still held.
  Report Finish();

 private:
  class Work;
  std::unique_ptr<Work> work_;
};

}  // namespace kiln::ingest

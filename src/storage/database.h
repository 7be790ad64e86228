#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compute/source.h"
#include "model/batch.h"
#include "model/delivery.h"
#include "storage/own_series.h"
#include "storage/status.h"

namespace kiln::storage {

// What a caller gives up to be answered by a cluster that is in trouble.
struct ReadTerms {
  bool allows_partial = false;  // Partitions that no node serves are left out, with a warning.
  bool allows_stale = false;    // The newest acknowledged writes may be missing.
};

// A database as one request reads it. Thread-safe.
class Reader : public compute::Source {
 public:
  // As Database::status, but its tiers and times are those of all that this can read.
  virtual Status WholeStatus() = 0;
  // Says what the answers so far lack.
  virtual std::vector<std::string> warnings() const = 0;
};

// What a server serves: one data folder, or a cluster. As a Source it reads on the default terms. Thread-safe.
class Database : public Sink, public DeliverySink, public compute::Source {
 public:
  // On return the batch is durable, and visible to the next query. Throws kUnavailable if it cannot be stored, and
  // PartialWrite if limits keep some of it out.
  void Write(const Batch& batch) override { Deliver(batch, {}); }
  // The same, for OwnSink: `own` lists those of the batch's series that are Kiln's own.
  virtual void WriteOwn(const Batch& batch, const OwnSeries& own, bool is_limited) = 0;
  // Seals the head, merges blocks, purges what is deleted or expired, and applies the tier policy.
  virtual void Flush() = 0;
  // Deletes the samples that `selections` pick among those written so far, durably and for the next query. Their bytes
  // go later, in the background. It does not need the cold store.
  virtual void Delete(std::span<const compute::Selection> selections) = 0;
  // Makes a whole data folder, cold files included, under `snapshots/`, and returns its name. It holds all that was
  // acknowledged before the call.
  virtual std::string Backup() = 0;

  // Of what this process holds. It waits for no other.
  virtual Status status() const = 0;
  // It must not outlive the database. This one suits a database that holds everything itself.
  virtual std::unique_ptr<Reader> NewReader(const ReadTerms& terms);
};

}  // namespace kiln::storage

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/interrupt.h"

namespace kiln::cluster {

struct LogMessage {
  uint32_t partition = 0;
  std::string bytes;
};

struct LogEntry {
  int64_t offset = 0;
  int64_t time_ms = 0;  // The same for every reader.
  std::string bytes;
};

// Reads one partition in order. For one thread at a time.
class LogReader {
 public:
  virtual ~LogReader() = default;

  // The next few megabytes of entries; none if nothing came within `wait_ms`, as while the log is out of reach. Throws
  // kCorrupt, now and from then on, if entries at its position are gone or the log has been made anew: it never skips.
  virtual std::vector<LogEntry> Read(int64_t wait_ms) = 0;
  // All entries before this offset have been returned.
  virtual int64_t position() const = 0;
  // The partition's end when it last heard, without waiting.
  virtual int64_t known_end() const = 0;
};

// A cluster's replicated log. Thread-safe.
class Log {
 public:
  virtual ~Log() = default;

  virtual uint32_t partitions() const = 0;
  // Differs if the log is made anew, and its offsets mean something else.
  virtual std::string id() const = 0;
  // For how long it keeps an entry at least.
  virtual int64_t retention_ms() const = 0;
  virtual size_t message_bytes_max() const = 0;

  // Returns once all in-sync replicas have each message, once. Those of one partition keep their order. If it throws
  // kUnavailable, any of them may be in the log, now or later.
  virtual void AppendOnce(std::span<const LogMessage> messages) = 0;
  // The same, and it returns their offsets. A message whose offset went down with a broker is sent again, so it must
  // bear being in the log twice, and after later ones.
  virtual std::vector<int64_t> Append(std::span<const LogMessage> messages) = 0;
  // By partition: an offset past every message that was acknowledged before the call. It waits through a broker's
  // restart, checking `interrupt`, and in the end throws kUnavailable.
  virtual std::vector<int64_t> EndOffsets(const Interrupt& interrupt) = 0;
  // The reader must not outlive the log.
  virtual std::unique_ptr<LogReader> Read(uint32_t partition, int64_t offset) = 0;
};

}  // namespace kiln::cluster

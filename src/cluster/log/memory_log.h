#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/env.h"
#include "base/time.h"
#include "cluster/log.h"

namespace kiln::cluster {

struct MemoryLogOptions {
  uint32_t partitions = 4;
  size_t message_bytes_max = 1 << 20;
  int64_t retention_ms = kDayMs;  // It drops nothing by itself.
  size_t entries_per_read = 64;
  Env* env = &Env::System();  // Gives the entries their times.
};

// A log in RAM, for tests.
class MemoryLog : public Log {
 public:
  explicit MemoryLog(MemoryLogOptions options = {}) : options_(options), partitions_(options.partitions) {}

  uint32_t partitions() const override { return options_.partitions; }
  std::string id() const override;
  int64_t retention_ms() const override { return options_.retention_ms; }
  size_t message_bytes_max() const override { return options_.message_bytes_max; }
  void AppendOnce(std::span<const LogMessage> messages) override { Append(messages); }
  std::vector<int64_t> Append(std::span<const LogMessage> messages) override;
  std::vector<int64_t> EndOffsets(const Interrupt& interrupt) override;
  std::unique_ptr<LogReader> Read(uint32_t partition, int64_t offset) override;

  // While it is out of reach, readers get nothing, and appends and EndOffsets throw at once.
  void SetReachable(bool is_reachable);
  // An append leaves out the messages for which this is true, takes the others, and then throws. Empty loses none.
  void LoseIf(std::function<bool(const LogMessage&)> is_lost);
  // As retention does.
  void DropBefore(uint32_t partition, int64_t offset);
  // Empties it and changes its id.
  void MakeAnew();

 private:
  class Reader;
  struct Partition {
    std::vector<LogEntry> entries;  // By offset.
    int64_t start = 0;
  };

  void RequireReachable() const;

  const MemoryLogOptions options_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::vector<Partition> partitions_;
  int generation_ = 1;
  bool is_reachable_ = true;
  std::function<bool(const LogMessage&)> is_lost_;
};

}  // namespace kiln::cluster

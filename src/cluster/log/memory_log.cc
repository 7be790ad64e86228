#include "cluster/log/memory_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"

namespace kiln::cluster {

class MemoryLog::Reader : public LogReader {
 public:
  Reader(MemoryLog& log, uint32_t partition, int64_t offset)
      : log_(log), partition_(partition), generation_(log.generation_), position_(offset), known_end_(offset) {}

  std::vector<LogEntry> Read(int64_t wait_ms) override {
    std::unique_lock lock(log_.mutex_);
    const Partition& partition = log_.partitions_[partition_];
    log_.changed_.wait_for(lock, std::chrono::milliseconds(wait_ms), [&] {
      return log_.is_reachable_ && (generation_ != log_.generation_ || position_ != std::ssize(partition.entries));
    });
    if (log_.is_reachable_) {
      known_end_ = std::ssize(partition.entries);
      is_broken_ |= generation_ != log_.generation_ || position_ < partition.start || position_ > known_end_;
    }
    if (is_broken_) {
      throw Error(ErrorKind::kCorrupt,
                  fmt::format("the log no longer has offset {} of partition {}", position_, partition_));
    }
    if (!log_.is_reachable_) return {};
    const int64_t begin = position_;
    position_ = std::min(known_end_, position_ + static_cast<int64_t>(log_.options_.entries_per_read));
    return {partition.entries.begin() + begin, partition.entries.begin() + position_};
  }

  int64_t position() const override { return position_; }
  int64_t known_end() const override { return known_end_; }

 private:
  MemoryLog& log_;
  const uint32_t partition_;
  const int generation_;
  int64_t position_;
  int64_t known_end_;
  bool is_broken_ = false;
};

std::string MemoryLog::id() const {
  const std::lock_guard lock(mutex_);
  return fmt::format("memory-{}", generation_);
}

void MemoryLog::RequireReachable() const {
  if (!is_reachable_) throw Error(ErrorKind::kUnavailable, "the log is out of reach");
}

std::vector<int64_t> MemoryLog::Append(std::span<const LogMessage> messages) {
  const std::lock_guard lock(mutex_);
  RequireReachable();
  std::vector<int64_t> offsets;
  for (const LogMessage& message : messages) {
    KILN_CHECK(message.partition < partitions() && message.bytes.size() <= message_bytes_max());
    if (is_lost_ && is_lost_(message)) continue;
    std::vector<LogEntry>& entries = partitions_[message.partition].entries;
    offsets.push_back(std::ssize(entries));
    entries.push_back({offsets.back(), options_.env->NowMs(), message.bytes});
  }
  changed_.notify_all();
  if (offsets.size() < messages.size()) throw Error(ErrorKind::kUnavailable, "the log has lost a message");
  return offsets;
}

std::vector<int64_t> MemoryLog::EndOffsets(const Interrupt& interrupt) {
  interrupt.Check();
  const std::lock_guard lock(mutex_);
  RequireReachable();
  std::vector<int64_t> ends;
  ends.reserve(partitions_.size());
  for (const Partition& partition : partitions_) ends.push_back(std::ssize(partition.entries));
  return ends;
}

std::unique_ptr<LogReader> MemoryLog::Read(uint32_t partition, int64_t offset) {
  KILN_CHECK(partition < partitions() && offset >= 0);
  const std::lock_guard lock(mutex_);
  return std::make_unique<Reader>(*this, partition, offset);
}

void MemoryLog::SetReachable(bool is_reachable) {
  const std::lock_guard lock(mutex_);
  is_reachable_ = is_reachable;
  changed_.notify_all();
}

void MemoryLog::LoseIf(std::function<bool(const LogMessage&)> is_lost) {
  const std::lock_guard lock(mutex_);
  is_lost_ = std::move(is_lost);
}

void MemoryLog::DropBefore(uint32_t partition, int64_t offset) {
  const std::lock_guard lock(mutex_);
  Partition& dropped = partitions_.at(partition);
  dropped.start = std::clamp(offset, dropped.start, std::ssize(dropped.entries));
}

void MemoryLog::MakeAnew() {
  const std::lock_guard lock(mutex_);
  std::ranges::fill(partitions_, Partition{});
  ++generation_;
  changed_.notify_all();
}

}  // namespace kiln::cluster

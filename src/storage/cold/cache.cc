#include "storage/cold/cache.h"

namespace kiln::storage {

std::shared_ptr<const void> Cache::Find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->value;
}

void Cache::Insert(std::string key, std::shared_ptr<const void> value, uint64_t bytes) {
  constexpr uint64_t kBookkeepingBytes = 160;
  bytes += key.size() + kBookkeepingBytes;
  std::list<Entry> freed_after_the_lock;
  const std::lock_guard lock(mutex_);
  if (bytes > bytes_max_ || places_.contains(key)) return;
  while (bytes_ + bytes > bytes_max_) {
    bytes_ -= entries_.back().bytes;
    places_.erase(entries_.back().key);
    freed_after_the_lock.splice(freed_after_the_lock.end(), entries_, std::prev(entries_.end()));
  }
  entries_.push_front({std::move(key), std::move(value), bytes});
  places_.emplace(entries_.front().key, entries_.begin());
  bytes_ += bytes;
}

void Cache::Clear() {
  const std::lock_guard lock(mutex_);
  places_.clear();
  entries_.clear();
  bytes_ = 0;
}

uint64_t Cache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace kiln::storage

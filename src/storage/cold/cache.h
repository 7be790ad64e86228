#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace kiln::storage {

// Keeps the most recently used things that fit in its bytes. Thread-safe.
class Cache {
 public:
  explicit Cache(uint64_t bytes_max) : bytes_max_(bytes_max) {}

  // `load()` makes the T, which has `bytes()`. It runs outside the lock, so two threads may both run it.
  template <typename T, typename Load>
  std::shared_ptr<const T> Get(std::string key, Load&& load) {
    if (const auto found = Find(key)) return std::static_pointer_cast<const T>(found);
    const auto loaded = std::make_shared<const T>(load());
    Insert(std::move(key), loaded, loaded->bytes());
    return loaded;
  }

  void Clear();
  uint64_t bytes() const;
  uint64_t bytes_max() const { return bytes_max_; }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const void> value;
    uint64_t bytes;
  };

  std::shared_ptr<const void> Find(std::string_view key);
  void Insert(std::string key, std::shared_ptr<const void> value, uint64_t bytes);

  const uint64_t bytes_max_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
  absl::flat_hash_map<std::string_view, std::list<Entry>::iterator> places_;
  uint64_t bytes_ = 0;
};

}  // namespace kiln::storage

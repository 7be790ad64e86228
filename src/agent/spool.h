#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/env.h"
#include "base/log.h"

namespace kiln::agent {

// The body of a remote write request.
struct Parcel {
  std::string body;
  uint64_t samples = 0;
};

// Parcels that wait to be sent, one file each, as docs/format/spool.md lays them out. While the disk fails, a few are
// held in RAM instead. Thread-safe.
class Spool {
 public:
  static constexpr uint64_t kRamBytesMax = 8 << 20;

  struct Item {
    uint64_t number = 0;
    Parcel parcel;
  };

  struct Status {
    uint64_t parcels = 0;
    uint64_t bytes = 0;
    uint64_t parcels_in_ram = 0;
    uint64_t dropped_samples = 0;  // For want of room.
    uint64_t damaged_files = 0;
  };

  // Takes up what an earlier run left. With an empty `directory` it uses only RAM. Borrows `env`. Throws kUnavailable
  // if the folder cannot be used, or another process has it.
  Spool(Env& env, std::filesystem::path directory, uint64_t bytes_max);

  // On return it survives power loss, unless the disk has failed. The oldest are dropped to make room.
  void Add(Parcel parcel);
  // It stays in the spool. Files that cannot be read are logged and passed over.
  std::optional<Item> Oldest();
  // These two do nothing if it has been dropped meanwhile.
  void Remove(uint64_t number);
  void MoveToBack(uint64_t number);

  Status status() const;

 private:
  struct Entry {
    uint64_t number = 0;
    uint64_t bytes = 0;
    std::unique_ptr<Parcel> in_ram;
  };
  using Entries = std::deque<Entry>;

  std::filesystem::path PathOf(uint64_t number) const;
  bool TryWrite(uint64_t number, const Parcel& parcel);
  // Throws kCorrupt or kUnavailable.
  Parcel Read(const Entry& entry) const;
  void RemoveFile(uint64_t number);
  void Forget(const Entries::iterator& entry);
  void Erase(const Entries::iterator& entry);
  void Drop(const Entries::iterator& entry, std::string_view why);

  Env& env_;
  const std::filesystem::path directory_;
  const uint64_t bytes_max_;
  std::unique_ptr<FileLock> lock_;
  RareWarning disk_warning_;
  RareWarning drop_warning_;

  mutable std::mutex mutex_;
  Entries entries_;
  uint64_t next_number_ = 1;
  uint64_t ram_bytes_ = 0;
  Status status_;
};

}  // namespace kiln::agent

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "base/env.h"

namespace kiln::storage {

// The write-ahead log: numbered segments of frames, one frame for each group of writes. A position is the number of a
// segment. Not thread-safe.
class Log {
 public:
  // Borrows `env`.
  Log(Env& env, std::filesystem::path directory);

  // Call this first. Shows every frame from `position` on. A torn last frame was never acknowledged: it is skipped and,
  // with `repair`, cut off. Damage anywhere else, or a missing segment, throws kCorrupt.
  void Replay(uint64_t position, bool repair,
              const std::function<void(uint64_t segment, std::string_view frame)>& visit);

  // Throws kCorrupt unless the replayed segments reach `position`.
  void RequireAllBefore(uint64_t position) const;

  // On return `frame` survives power loss. If it throws, the frame may be replayed or not; the next call first cuts it
  // off, since a sync that is retried can report success for bytes that are gone.
  void Append(std::string_view frame);
  // Ends the open segment. All that was appended lies before the position returned, and all that will be, after.
  uint64_t Cut();
  void DropBefore(uint64_t position);
  // The same in steps, for a caller that removes each file itself.
  std::optional<std::filesystem::path> OldestBefore(uint64_t position) const;
  void ForgetOldest();

  uint64_t bytes() const { return bytes_; }
  uint64_t segments() const { return segment_bytes_.size(); }

 private:
  std::filesystem::path PathOf(uint64_t segment) const;

  Env& env_;
  std::filesystem::path directory_;
  std::map<uint64_t, uint64_t> segment_bytes_;
  uint64_t bytes_ = 0;
  uint64_t next_segment_ = 1;
  std::unique_ptr<WritableFile> open_;  // The segment before the next.
  bool open_is_torn_ = false;
};

}  // namespace kiln::storage

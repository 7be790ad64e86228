#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>

#include "base/env.h"

namespace kiln::power {

// What Kiln can set. A card's clock is locked only if it has no application clock, since a lock cannot be read.
enum Knob { kLimitMw, kApplicationMhz, kLockMhz, kKnobCount };

// A lock of 0 is none.
struct Change {
  unsigned found = 0;  // Before Kiln's first change.
  // Around its last, which a crash may have prevented.
  unsigned before = 0;
  unsigned after = 0;
};
using Changes = std::array<std::optional<Change>, kKnobCount>;

// The changes that are in force, in a file for each card as docs/format/power.md lays it out.
class ChangeFolder {
 public:
  // Borrows `env`.
  ChangeFolder(Env& env, std::filesystem::path directory) : env_(env), directory_(std::move(directory)) {}

  // Throws kCorrupt, naming the file.
  Changes Read(const std::string& uuid) const;
  // Makes the folder, and keeps other processes from writing it while this object lives. Throws kUnavailable if one
  // does.
  void Lock();
  // Atomically and durably. It takes the lock.
  void Write(const std::string& uuid, const Changes& changes);

 private:
  std::filesystem::path FileOf(const std::string& uuid) const;

  Env& env_;
  std::filesystem::path directory_;
  std::unique_ptr<FileLock> lock_;
};

}  // namespace kiln::power

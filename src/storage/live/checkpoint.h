#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/env.h"
#include "storage/live/positions.h"
#include "storage/live/window.h"

namespace kiln::storage {

// The bins and the positions that go with them; see docs/format/live.md.
struct LiveCheckpoint {
  uint64_t log_position = 1;  // It holds all that the log had before this. The rest follows these rules.
  std::vector<SavedWindow> windows;
  StreamPositions positions;

  // The bytes of its file.
  std::string Encode() const;
  // Throws kCorrupt.
  static LiveCheckpoint Read(Env& env, const std::filesystem::path& path);
};

// Whether a checkpoint would spell them alike.
bool AreSameRules(std::span<const LiveRule> left, std::span<const LiveRule> right);

}  // namespace kiln::storage

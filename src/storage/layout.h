#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "storage/frame.h"

namespace kiln::storage {

inline constexpr std::string_view kBlockSuffix = ".block";
inline constexpr std::string_view kDayListSuffix = ".day";
inline constexpr std::string_view kLogSuffix = ".log";
inline constexpr std::string_view kUnfinishedSuffix = ".unfinished";

// Where the files of a data folder lie; see docs/format/files.md.
struct Layout {
  using Path = std::filesystem::path;

  Path manifest() const { return root / "MANIFEST"; }
  Path lock() const { return root / "LOCK"; }
  Path node() const { return root / "NODE"; }  // Only the folder of a cluster's node has it.
  Path restoring() const { return root / "RESTORING"; }
  Path log() const { return root / "wal"; }
  Path blocks() const { return root / "blocks"; }
  Path days() const { return root / "days"; }
  Path cold() const { return root / "cold"; }
  Path live() const { return root / "live"; }
  Path live_checkpoint() const { return live() / "CHECKPOINT"; }
  Path snapshots() const { return root / "snapshots"; }

  Path BlockPath(uint64_t number) const { return blocks() / NumberedName(number, kBlockSuffix); }
  Path DayListPath(uint64_t number) const { return days() / NumberedName(number, kDayListSuffix); }

  Path root;
};

}  // namespace kiln::storage

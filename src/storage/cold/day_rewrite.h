#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/interrupt.h"
#include "objects/object_store.h"
#include "storage/archive.h"

namespace kiln::storage {

// What to do to one day of the cold tier, taken from one version.
struct DayTask {
  int64_t day = 0;
  uint64_t number = 0;  // Drawn while that version was current, so that later tombstones apply to the new files.
  std::shared_ptr<const ColdDay> stored;  // Null for a new day.
  std::vector<Tombstone> tombstones;
  BlockList blocks;  // To spill. They are verified, and in the order of their version.
  index::SeriesIndex index;
  bool closes_day = false;
  std::string mark;  // Ends the name of each new file.
};

// It borrows what it is made of.
struct DayTools {
  const Options& options;
  const Layout& layout;
  objects::ObjectStore& objects;
  ThreadPool& pool;
  const Interrupt& interrupt;
  std::function<void(std::span<const std::string> keys)> announce;  // Called before these are written.
};

// Writes the day's new files and its new list, and changes nothing that is listed. Empty if there is nothing to do.
std::optional<DayUpdate> RewriteDay(const DayTools& tools, const DayTask& task);

}  // namespace kiln::storage

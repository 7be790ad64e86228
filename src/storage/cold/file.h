#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "objects/object_store.h"
#include "storage/cold/day_list.h"

// Writes, checks and copies the Parquet files of the cold tier, a few megabytes at a time.
namespace kiln::storage {

// `day=2026-01-31/metric=NAME/FILE.parquet`.
std::string ColdKey(int64_t day, std::string_view metric, std::string_view file);

struct ColdFilePlan {
  std::string key;
  uint64_t number = 0;
  std::string_view metric;
  std::vector<std::string_view> label_keys;  // In the order of the file.
  uint32_t first_series = 0;                 // The number of the first of them in the runs.
  uint32_t group_rows = 0;
  // Replaces its second argument with the samples of a series, which ascend and lie in one day.
  std::function<void(uint32_t series, Samples&)> read;
};

// On return the file is durable, and has been read back and decoded to the same samples. There is none without samples.
std::optional<ColdFile> WriteColdFile(objects::ObjectStore& objects, const ColdFilePlan& plan);

// Reads all of the file. Throws kCorrupt, naming it.
void CheckColdFile(objects::ObjectStore& objects, const ColdFile& file);
// The same without decoding it.
void CheckColdBytes(objects::ObjectStore& objects, const ColdFile& file);

// Throws kCorrupt, and leaves no copy, if the file is damaged.
void CopyColdFile(objects::ObjectStore& from, objects::ObjectStore& to, const ColdFile& file);

}  // namespace kiln::storage

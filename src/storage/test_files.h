#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "storage/test_store.h"

// For tests: looks at a store's files from outside.
namespace kiln::storage {

// At any depth, sorted. None if `directory` is missing.
std::vector<std::filesystem::path> FilesBelow(Env& env, const std::filesystem::path& directory,
                                              std::string_view suffix = "");
std::string BytesOfFile(Env& env, const std::filesystem::path& path);
// Makes its folder too. Hard links keep the old bytes.
void OverwriteFile(Env& env, const std::filesystem::path& path, std::string_view bytes);

// For a store whose cold tier is a folder.
std::filesystem::path ColdFolderOf(const Options& options);
// What Arrow's own reader finds in the Parquet files. Fails the test if a sample is there twice, or in the folder of
// another day, or if metrics share a folder.
Contents ParquetContents(const Options& options);

// After a flush that spills, and with no snapshot open: the tiers add up to `expected`, what is due is in Parquet and
// nowhere else, and no other file is left.
void ExpectFlushedFolder(const Options& options, Store& store, const Contents& expected);

}  // namespace kiln::storage

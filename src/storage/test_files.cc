#include "storage/test_files.h"

#include <absl/strings/strip.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "columnar/testing.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

namespace fs = std::filesystem;

void AddFilesBelow(Env& env, const fs::path& path, std::vector<fs::path>& files) {
  std::vector<std::string> names;
  try {
    names = env.List(path);
  } catch (const Error&) {
    files.push_back(path);
  }
  for (const std::string& name : names) AddFilesBelow(env, path / name, files);
}

// Undoes the renaming of docs/format/parquet.md.
std::string LabelOfColumn(std::string_view column) {
  if (!absl::ConsumePrefix(&column, "__label_")) return std::string(column);
  std::string label;
  for (size_t i = 0; i < column.size(); i += column[i] == '%' ? 3 : 1) {
    label +=
        column[i] == '%' ? static_cast<char>(std::stoi(std::string(column.substr(i + 1, 2)), nullptr, 16)) : column[i];
  }
  return label;
}

void ExpectNoStrayFile(const Options& options, const Status& status) {
  Env& env = *options.env;
  const fs::path& root = options.directory;
  std::set<fs::path> days;
  const std::vector<fs::path> cold_files = FilesBelow(env, ColdFolderOf(options));
  for (const fs::path& path : cold_files) days.insert(path.parent_path().parent_path());
  EXPECT_THAT(cold_files, testing::SizeIs(status.cold_files));
  EXPECT_THAT(FilesBelow(env, root / "days"), testing::SizeIs(days.size()));
  EXPECT_THAT(FilesBelow(env, root / "blocks"), testing::SizeIs(status.blocks));
  // The next write takes over an empty segment, and the next commit MANIFEST.new.
  for (const fs::path& path : FilesBelow(env, root / "wal")) EXPECT_EQ(env.SizeOf(path), 0) << path;
  EXPECT_THAT(env.List(root), testing::IsSubsetOf({"LOCK", "MANIFEST", "MANIFEST.new", "alerts", "blocks", "cold",
                                                   "days", "snapshots", "wal"}));
}

}  // namespace

std::vector<fs::path> FilesBelow(Env& env, const fs::path& directory, std::string_view suffix) {
  std::vector<fs::path> files;
  if (env.Exists(directory)) AddFilesBelow(env, directory, files);
  std::erase_if(files, [&](const fs::path& path) { return !path.native().ends_with(suffix); });
  return files;
}

std::string BytesOfFile(Env& env, const fs::path& path) { return std::string(env.Map(path)->bytes()); }

void OverwriteFile(Env& env, const fs::path& path, std::string_view bytes) {
  env.CreateDirectory(path.parent_path());
  env.Remove(path);
  env.Create(path)->Append(bytes);
}

fs::path ColdFolderOf(const Options& options) {
  return options.cold.empty() ? options.directory / "cold" : fs::path(options.cold);
}

Contents ParquetContents(const Options& options) {
  const fs::path cold = ColdFolderOf(options);
  Contents contents;
  std::map<fs::path, int> metric_of_folder;
  for (const fs::path& path : FilesBelow(*options.env, cold, ".parquet")) {
    const fs::path folder = path.parent_path();
    for (const auto& [texts, time_ms, bits] : columnar::ReadParquetFile(BytesOfFile(*options.env, path)).rows) {
      TestLabels labels;
      for (const auto& [column, text] : texts) labels[LabelOfColumn(column)] = text;
      const int series = SeriesWithLabels(labels);
      const int metric = series / kIdsPerMetric;
      EXPECT_TRUE(contents[series].emplace(time_ms, bits).second) << series << " at " << time_ms << " is there twice";
      EXPECT_EQ(folder.parent_path(), cold / ("day=" + FormatRfc3339(time_ms).substr(0, 10)));
      EXPECT_EQ(metric_of_folder.emplace(folder.filename(), metric).first->second, metric) << path;
    }
  }
  return contents;
}

void ExpectFlushedFolder(const Options& options, Store& store, const Contents& expected) {
  const Status status = store.status();
  EXPECT_EQ(SamplesInAllTiers(store), CountOf(expected));
  EXPECT_EQ(SamplesIn(store, compute::Tier::kHead), 0);
  EXPECT_EQ(status.blocks_to_spill, 0);
  EXPECT_EQ(status.deletions_to_purge, 0);
  EXPECT_THAT(SeriesIn(store.Series(SelectAll())), testing::SizeIs(expected.size()));
  ExpectNoStrayFile(options, status);

  Contents cold = ParquetContents(options);
  EXPECT_EQ(CountOf(cold), SamplesIn(store, compute::Tier::kCold));
  if (!expected.empty()) {
    const int64_t age_ms = std::max(options.warm_age_ms, options.accelerator ? options.hot_age_ms : 0);
    const int64_t due_ms = std::min(TimesOf(expected).max_ms, options.env->NowMs()) - age_ms - kWindowMs;
    const compute::Selection due = SelectAll({-kTimeMsMax, due_ms}).front();
    EXPECT_EQ(Difference(SelectFrom(cold, due), SelectFrom(expected, due)), "") << "in Parquet, up to " << due_ms;
  }
  for (const auto& [series, samples] : expected) cold[series].insert(samples.begin(), samples.end());
  EXPECT_EQ(Difference(cold, expected), "") << "in Parquet";
}

}  // namespace kiln::storage

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "columnar/parquet_file.h"
#include "model/batch.h"
#include "storage/manifest.h"

// A day list tells where each series lies in the Parquet files of one day, so that a query reads nothing else of them.
// It lies in the data folder; see docs/format/files.md.
namespace kiln::storage {

// Neighbouring rows of one series.
struct ColdRun {
  uint32_t series;  // A position in the metric's label keys.
  uint32_t rows;
  TimeRange times;
};

struct ColdGroup {
  std::string key;  // Of its file.
  columnar::RowGroup place;
  std::vector<ColdRun> runs;
};

struct ColdFile {
  std::string key;
  uint64_t number = 0;  // Says which tombstones apply.
  uint64_t bytes = 0;
  uint32_t checksum = 0;
  std::vector<std::shared_ptr<const ColdGroup>> groups;

  ColdTotals totals() const;
};

// The files of one metric on one day. Between them they have no series and time twice, but a series' runs may
// interleave.
struct MetricDay {
  StringList label_keys;
  std::vector<ColdFile> files;

  uint64_t bytes() const;  // In RAM.
};

struct DayContents {
  struct Metric {
    std::string name;
    uint64_t offset = 0;
    ColdTotals totals;
    uint64_t small_files = 0;
  };

  std::vector<Metric> metrics;  // By name.

  const Metric* Find(std::string_view name) const;
  uint64_t bytes() const;  // In RAM.
};

// Thread-safe. It throws kCorrupt, naming the file.
class DayListReader {
 public:
  DayListReader(Env& env, std::filesystem::path path) : path_(std::move(path)), file_(env.Map(path_)) {}

  DayContents Contents() const;
  MetricDay Read(const DayContents::Metric& metric) const;
  std::string_view Stored(const DayContents::Metric& metric) const;
  std::string_view bytes() const { return file_->bytes(); }

 private:
  std::filesystem::path path_;
  std::unique_ptr<MappedFile> file_;
};

// Makes no file for a day with no metric. Not thread-safe.
class DayListWriter {
 public:
  // Borrows `env`.
  DayListWriter(Env& env, std::filesystem::path path) : env_(env), path_(std::move(path)) {}

  // Each metric once, in any order.
  void Add(std::string_view name, const MetricDay& metric, uint64_t small_files);
  void Copy(const DayListReader& from, const DayContents::Metric& metric);
  // Syncs the file.
  ColdTotals Finish();

 private:
  void Append(DayContents::Metric metric, std::string_view stored);

  Env& env_;
  std::filesystem::path path_;
  std::unique_ptr<WritableFile> file_;
  uint64_t bytes_ = 0;
  DayContents contents_;
};

}  // namespace kiln::storage

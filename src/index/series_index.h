#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "model/batch.h"
#include "model/label_table.h"
#include "model/matcher.h"

namespace kiln::index {

// A series is a metric and a label set. The twenty metrics of one GPU share their set, and with it all index entries.
struct SeriesKey {
  uint32_t metric;
  uint32_t label_set;

  friend bool operator==(SeriesKey, SeriesKey) = default;
};

inline constexpr uint32_t kNotIndexed = UINT32_MAX;

// Numbers metrics, label sets and series, and finds series by their labels. The numbers are dense, and are never stored
// in a block. It only grows: to shed series, fill a new one. A copy is another handle on the same index. Thread-safe.
class SeriesIndex {
 public:
  SeriesIndex();

  friend bool operator==(const SeriesIndex&, const SeriesIndex&) = default;

  // These give the number of each entry, adding those that are new.
  std::vector<uint32_t> AddMetrics(const StringList& names);
  std::vector<uint32_t> AddLabelSets(const StringList& label_keys);
  std::vector<uint32_t> AddSeries(std::span<const SeriesKey> keys);
  // The same for a metric name and a label key for each series.
  std::vector<uint32_t> AddSeries(const StringList& names, const StringList& label_keys);
  // The same for series of another index.
  std::vector<uint32_t> AddFrom(const SeriesIndex& other, std::span<const uint32_t> series);

  // These add nothing, and give kNotIndexed instead.
  std::vector<uint32_t> FindMetrics(const StringList& names) const;
  std::vector<uint32_t> FindLabelSets(const StringList& label_keys) const;
  std::vector<uint32_t> FindSeries(std::span<const SeriesKey> keys) const;
  std::vector<uint32_t> FindFrom(const SeriesIndex& other, std::span<const uint32_t> series) const;

  // These take no lock, and the text lives as long as the index.
  uint32_t series_count() const;
  SeriesKey KeyOf(uint32_t series) const;
  std::string_view MetricName(uint32_t metric) const;
  std::string_view LabelKey(uint32_t label_set) const;

  // About the RAM that it takes.
  uint64_t bytes() const;
  // Of a label, which may be `__name__`.
  size_t CountValues(std::string_view name) const;

  // The series that pass every matcher, ascending. Some that are added meanwhile may be among them.
  std::vector<uint32_t> Select(std::span<const Matcher> matchers, const Interrupt& interrupt = {}) const;
  // A row for each of `series`. The table keeps the index alive. It is made sooner if all are known to be of one
  // metric.
  LabelTable Labels(std::vector<uint32_t> series, bool are_of_one_metric = false) const;

 private:
  struct Tables;
  std::shared_ptr<Tables> tables_;
};

}  // namespace kiln::index

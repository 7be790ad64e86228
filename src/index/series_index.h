#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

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

// Numbers metrics, label sets and series, and finds series by their labels. The numbers are dense, last as long as the
// process and are never stored in a block. Thread-safe.
class SeriesIndex {
 public:
  SeriesIndex();
  ~SeriesIndex();

  // These give the number of each entry, adding those that are new.
  std::vector<uint32_t> AddMetrics(const StringList& names);
  std::vector<uint32_t> AddLabelSets(const StringList& label_keys);
  std::vector<uint32_t> AddSeries(std::span<const SeriesKey> keys);

  // These take no lock, and the text lives as long as the index.
  uint32_t series_count() const;
  SeriesKey KeyOf(uint32_t series) const;
  std::string_view MetricName(uint32_t metric) const;
  std::string_view LabelKey(uint32_t label_set) const;

  // The series that pass every matcher, ascending.
  std::vector<uint32_t> Select(std::span<const Matcher> matchers) const;
  // A row for each of `series`. The table must not outlive the index.
  LabelTable Labels(std::span<const uint32_t> series) const;

 private:
  struct Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace kiln::index

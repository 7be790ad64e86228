#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "model/matcher.h"
#include "model/sample.h"

namespace kiln::storage {

// The series that Kiln writes itself, known by their metric's name and their `job`. The name alone would not do, since
// users store `up` and `process_cpu_seconds_total` too; with all labels, the list would grow with every pod.
class OwnSeries {
 public:
  bool HasMetric(std::string_view metric) const { return jobs_.contains(metric); }
  bool Contains(std::string_view metric, std::string_view label_key) const;
  bool Contains(const OwnSeries& others) const;
  // Between them they pick all of the series.
  std::vector<std::vector<Matcher>> Selectors() const;
  bool empty() const { return jobs_.empty(); }

  void Add(std::string_view metric, std::string_view label_key);
  void Add(const OwnSeries& others);

  void AppendTo(std::string& out) const;
  static OwnSeries Read(ByteReader& reader);

 private:
  std::map<std::string, std::set<std::string, std::less<>>, std::less<>> jobs_;  // By metric.
};

// What is left of some stored samples without Kiln's own series.
struct UserShare {
  TimeRange times = TimeRange::Empty();
  uint64_t samples = 0;
  uint64_t bytes = 0;

  void Add(const UserShare& other);
};

// `bytes` × `part` / `whole`; all of them if `part` is the whole.
uint64_t ProRata(uint64_t bytes, uint64_t part, uint64_t whole);

}  // namespace kiln::storage

#pragma once

#include <absl/container/node_hash_map.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "ingest/exposition.h"
#include "model/batch.h"
#include "model/metadata.h"
#include "scrape/live_series.h"

namespace kiln::scrape {

using FamilyMetadata = std::map<std::string, MetricMetadata, std::less<>>;

// Turns one target's answers into events. It remembers what each series' text became, in the order of the last answer,
// so a known series costs one comparison and no allocation. Not thread-safe.
class SeriesCache {
  struct Series;

 public:
  // One scrape on its way from Read to Commit. Reuse it, to keep its memory.
  class Scrape {
   public:
    void Begin(int64_t time_ms, double seconds);
    // None of its samples will be stored.
    void Fail(std::string error);
    // Empty unless it failed.
    const std::string& error() const { return error_; }
    // Samples left out for a timestamp that is too far ahead, or beyond what can be stored.
    uint64_t samples_out_of_bounds() const { return out_of_bounds_; }

   private:
    friend class SeriesCache;
    struct Point {
      Series* series;
      double value;
      int64_t time_ms;
      uint32_t next = 0;        // The next one with the same labels, or 0.
      bool is_tracked = false;  // Its series is to get a stale marker.
    };

    int64_t time_ms_ = 0;
    double seconds_ = 0;
    std::string error_;
    uint64_t scraped_ = 0;
    uint64_t kept_ = 0;  // After relabelling.
    uint64_t out_of_bounds_ = 0;
    std::vector<Point> points_;
    std::vector<uint32_t> firsts_;  // The first point of each label set.
  };

  // Borrows both.
  SeriesCache(const config::ScrapeConfig& job, const config::LabelSet& target_labels);
  SeriesCache(const SeriesCache&) = delete;
  SeriesCache& operator=(const SeriesCache&) = delete;

  // Fails `scrape` if the body is malformed or passes a limit.
  void Read(std::string_view body, ingest::ExpositionFormat format, Scrape& scrape);
  // Appends its samples, `up` and its four companions, and stale markers for the series that it lacks.
  void Commit(Scrape& scrape, Batch& batch, LiveSeries& live);
  // Appends stale markers for all series.
  void End(int64_t time_ms, Batch& batch, LiveSeries& live);

  // Of the last good answer. It is replaced when it changes, and never changed.
  const std::shared_ptr<const FamilyMetadata>& metadata() const { return metadata_; }
  // The texts that it holds: at most about twice those of the last answer.
  size_t size() const { return texts_.size(); }

 private:
  // A metric's name, or a label key.
  struct Name {
    std::string_view text;
    uint64_t round = 0;     // The rest holds for this round only.
    uint32_t position = 0;  // In the batch.
    uint32_t last_point = 0;
    bool is_used = false;
  };
  using Names = absl::node_hash_map<std::string, Name>;

  struct Series {
    Name* metric = nullptr;
    Name* labels = nullptr;
    uint64_t round = 0;  // The last one with a sample.
    int64_t time_ms = 0;
    bool is_held = false;  // It is in `held_`, and in the LiveSeries.
    bool is_used = false;

    uint64_t Hash() const;
  };

  // A series as the target writes it. Several may stand for the same one.
  struct Text {
    std::string_view text;
    Series* series = nullptr;  // Null if it is dropped.
    Text* next = nullptr;      // What followed it last time.
    uint64_t reading = 0;
  };

  void ReadLines(std::string_view body, ingest::ExpositionFormat format, Scrape& scrape);
  Text* Find(const ingest::ExpositionReader& reader, Scrape& scrape);
  Series& Intern(const config::LabelSet& labels);
  void Sweep();
  uint64_t MarkPresent(Scrape& scrape, size_t begin, LiveSeries& live);
  void MarkAbsent(int64_t time_ms, Scrape& scrape, LiveSeries& live);
  void Append(Scrape& scrape, Batch& batch) const;

  const config::ScrapeConfig& job_;
  const config::LabelSet& target_labels_;

  Names metrics_;
  Names label_keys_;
  absl::node_hash_map<std::pair<const Name*, const Name*>, Series> series_;
  absl::node_hash_map<std::string, Text> texts_;
  Text start_;  // Stands before the first line.
  std::array<Series*, 5> reports_ = {};
  std::vector<Series*> held_;

  uint64_t reading_ = 0;              // Counts calls of Read.
  uint64_t round_ = 0;                // Counts calls of Commit and End.
  uint64_t good_round_ = UINT64_MAX;  // The last one that had samples from the target.

  uint64_t metadata_hash_ = 0;
  std::shared_ptr<const FamilyMetadata> metadata_ = std::make_shared<FamilyMetadata>();
};

}  // namespace kiln::scrape

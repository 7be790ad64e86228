#include "scrape/series_cache.h"

#include <absl/hash/hash.h>
#include <fmt/format.h>

#include "base/error.h"
#include "model/labels.h"
#include "model/sample.h"
#include "scrape/reports.h"
#include "scrape/sample_labels.h"

namespace kiln::scrape {
namespace {

using Line = ingest::ExpositionReader::Line;

constexpr int64_t kAheadMsMax = 10 * kMinuteMs;

FamilyMetadata ReadMetadata(std::string_view body, ingest::ExpositionFormat format) {
  FamilyMetadata families;
  ingest::ExpositionReader reader(body, format);
  for (Line line; (line = reader.Next()) != Line::kEnd;) {
    if (line == Line::kSample) continue;
    MetricMetadata& family = families[ingest::Unescape(reader.family())];
    if (line == Line::kType) family.type = reader.type();
    if (line == Line::kHelp)
      family.help = ingest::Unescape(reader.text(), format == ingest::ExpositionFormat::kOpenMetrics);
    if (line == Line::kUnit) family.unit = reader.text();
  }
  return families;
}

}  // namespace

void SeriesCache::Scrape::Begin(int64_t time_ms, double seconds) {
  time_ms_ = time_ms;
  seconds_ = seconds;
  error_.clear();
  scraped_ = kept_ = out_of_bounds_ = 0;
  points_.clear();
}

void SeriesCache::Scrape::Fail(std::string error) {
  error_ = std::move(error);
  points_.clear();
}

uint64_t SeriesCache::Series::Hash() const { return absl::HashOf(metric->text, labels->text); }

SeriesCache::SeriesCache(const config::ScrapeConfig& job, const config::LabelSet& target_labels)
    : job_(job), target_labels_(target_labels) {
  config::LabelSet labels = target_labels;
  for (size_t i = 0; i < reports_.size(); ++i) {
    labels[std::string(kMetricNameLabel)] = kReportMetrics[i];
    reports_[i] = &Intern(labels);
  }
}

void SeriesCache::Read(std::string_view body, ingest::ExpositionFormat format, Scrape& scrape) {
  ++reading_;
  try {
    if (!body.empty()) ReadLines(body, format, scrape);
  } catch (const Error& error) {
    scrape.Fail(error.what());
  }
  if (texts_.size() > 2 * scrape.scraped_ + 64) Sweep();
}

void SeriesCache::ReadLines(std::string_view body, ingest::ExpositionFormat format, Scrape& scrape) {
  ingest::ExpositionReader reader(body, format);
  uint64_t metadata_hash = 0;
  Text* previous = &start_;
  for (Line line; (line = reader.Next(previous->next != nullptr ? previous->next->text : "")) != Line::kEnd;) {
    if (line != Line::kSample) {
      metadata_hash = absl::HashOf(metadata_hash, line, reader.family(), reader.text());
      continue;
    }
    ++scrape.scraped_;
    Text* text = previous->next;
    if (text == nullptr || text->text != reader.series()) text = Find(reader, scrape);
    if (text == nullptr) continue;
    previous = previous->next = text;
    text->reading = reading_;
    if (text->series == nullptr) continue;
    ++scrape.kept_;

    const bool has_time = job_.honor_timestamps && reader.time_ms();
    const int64_t time_ms = has_time ? *reader.time_ms() : scrape.time_ms_;
    if (time_ms > scrape.time_ms_ + kAheadMsMax || time_ms < -kTimeMsMax) {
      ++scrape.out_of_bounds_;
      continue;
    }
    scrape.points_.push_back({text->series, reader.value(), time_ms, 0, !has_time || job_.track_timestamps_staleness});
  }
  if (const uint64_t limit = job_.settings.limits.samples; limit != 0 && scrape.kept_ > limit) {
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("sample limit exceeded (samples: {}, sample_limit: {})", scrape.kept_, limit));
  }
  if (metadata_hash != metadata_hash_) metadata_ = std::make_shared<FamilyMetadata>(ReadMetadata(body, format));
  metadata_hash_ = metadata_hash;
}

// Null for a new series past the sample limit, which is counted and not remembered.
SeriesCache::Text* SeriesCache::Find(const ingest::ExpositionReader& reader, Scrape& scrape) {
  if (const auto known = texts_.find(reader.series()); known != texts_.end()) return &known->second;
  config::LabelSet labels = reader.Labels();
  const bool is_kept = FinishSampleLabels(job_, target_labels_, labels);
  if (const uint64_t limit = job_.settings.limits.samples; is_kept && limit != 0 && scrape.kept_ >= limit) {
    ++scrape.kept_;
    return nullptr;
  }
  Series* const series = is_kept ? &Intern(labels) : nullptr;
  auto& [key, text] = *texts_.try_emplace(reader.series()).first;
  text = {.text = key, .series = series};
  return &text;
}

SeriesCache::Series& SeriesCache::Intern(const config::LabelSet& labels) {
  std::vector<Label> others;
  for (const auto& [name, value] : labels) {
    if (name != kMetricNameLabel) others.push_back({name, value});
  }
  std::string key;
  AppendLabelKey(others, key);
  const std::string_view metric = config::ValueOf(labels, kMetricNameLabel);
  CheckMetricName(metric);

  const auto intern = [](Names& names, std::string_view text) {
    auto& [stored, name] = *names.try_emplace(text).first;
    name.text = stored;
    return &name;
  };
  const Series series{.metric = intern(metrics_, metric), .labels = intern(label_keys_, key)};
  return series_.try_emplace({series.metric, series.labels}, series).first->second;
}

// Forgets all that neither the last answer nor a coming stale marker needs.
void SeriesCache::Sweep() {
  const auto use = [](Series* series) { series->is_used = series->metric->is_used = series->labels->is_used = true; };
  const auto unlink = [&](Text& text) {
    if (text.next != nullptr && text.next->reading != reading_) text.next = nullptr;
  };
  unlink(start_);
  for (auto& [key, text] : texts_) {
    unlink(text);
    if (text.reading == reading_ && text.series != nullptr) use(text.series);
  }
  for (Series* series : held_) use(series);
  for (Series* series : reports_) use(series);
  const auto is_unused = [](auto& entry) { return !std::exchange(entry.second.is_used, false); };
  absl::erase_if(texts_, [&](const auto& entry) { return entry.second.reading != reading_; });
  absl::erase_if(series_, is_unused);
  absl::erase_if(metrics_, is_unused);
  absl::erase_if(label_keys_, is_unused);
}

void SeriesCache::Commit(Scrape& scrape, Batch& batch, LiveSeries& live) {
  ++round_;
  const uint64_t added = MarkPresent(scrape, 0, live);
  const size_t exposed = scrape.points_.size();
  if (exposed > 0) good_round_ = round_;
  const std::array<double, 5> report = {scrape.error_.empty() ? 1.0 : 0.0, scrape.seconds_,
                                        static_cast<double>(scrape.scraped_), static_cast<double>(scrape.kept_),
                                        static_cast<double>(added)};
  for (size_t i = 0; i < report.size(); ++i)
    scrape.points_.push_back({reports_[i], report[i], scrape.time_ms_, 0, true});
  MarkPresent(scrape, exposed, live);
  MarkAbsent(scrape.time_ms_, scrape, live);
  Append(scrape, batch);
}

void SeriesCache::End(int64_t time_ms, Batch& batch, LiveSeries& live) {
  ++round_;
  Scrape markers;
  MarkAbsent(time_ms, markers, live);
  Append(markers, batch);
}

// Of the points from `begin` on, drops those that repeat a series and time. Returns how many series are new.
uint64_t SeriesCache::MarkPresent(Scrape& scrape, size_t begin, LiveSeries& live) {
  uint64_t added = 0;
  size_t end = begin;
  for (size_t i = begin; i < scrape.points_.size(); ++i) {
    const Scrape::Point point = scrape.points_[i];
    Series& series = *point.series;
    if (series.round == round_ && series.time_ms == point.time_ms) continue;
    if (series.round != round_ && series.round != good_round_) ++added;
    series.round = round_;
    series.time_ms = point.time_ms;
    if (point.is_tracked && !series.is_held) {
      held_.push_back(&series);
      live.Hold(series.Hash());
      series.is_held = true;
    }
    scrape.points_[end++] = point;
  }
  scrape.points_.resize(end);
  return added;
}

void SeriesCache::MarkAbsent(int64_t time_ms, Scrape& scrape, LiveSeries& live) {
  std::erase_if(held_, [&](Series* series) {
    if (series->round == round_) return false;
    series->is_held = false;
    if (const auto end_ms = live.Release(series->Hash(), time_ms))
      scrape.points_.push_back({series, StaleMarker(), *end_ms});
    return true;
  });
}

// Targets write metric after metric. Chained by their labels, the samples of one GPU make one event.
void SeriesCache::Append(Scrape& scrape, Batch& batch) const {
  std::vector<Scrape::Point>& points = scrape.points_;
  scrape.firsts_.clear();
  for (uint32_t i = 0; i < points.size(); ++i) {
    Name& labels = *points[i].series->labels;
    if (std::exchange(labels.round, round_) == round_) {
      points[labels.last_point].next = i;
    } else {
      scrape.firsts_.push_back(i);
    }
    labels.last_point = i;
  }
  for (uint32_t i : scrape.firsts_) {
    const uint32_t labels = batch.label_keys.Add(points[i].series->labels->text);
    do {
      const Scrape::Point& point = points[i];
      Name& metric = *point.series->metric;
      if (std::exchange(metric.round, round_) != round_) metric.position = batch.metrics.Add(metric.text);
      batch.AddField(metric.position, point.value);
      i = point.next;
      if (i == 0 || points[i].time_ms != point.time_ms) batch.EndEvent(labels, point.time_ms);
    } while (i != 0);
  }
}

}  // namespace kiln::scrape

#include "ingest/exposition_file.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "ingest/batch_writer.h"
#include "ingest/exposition.h"
#include "ingest/number.h"
#include "ingest/text.h"
#include "ingest/text_reader.h"
#include "ingest/time_reader.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr size_t kJudgedLines = 200;
constexpr size_t kScrapeSeriesMax = 1 << 20;  // A scrape with more is known by these, which are the first to repeat.
constexpr size_t kNamedSeriesBytesMax = 64 << 20;
constexpr size_t kHeldSeriesBytesMax = 4 << 20;
constexpr int64_t kDateLineMsMin = 100'000'000'000;  // 1973; a smaller number on a line by itself is not a date.
// Since 2001, a time in seconds has ten digits. As milliseconds they would all lie early in 1970.
constexpr size_t kEpochSecondsDigits = 10;

// The lines that are not blank, one after another. Borrows `options`.
class ExpositionLines {
 public:
  enum class Kind { kSample, kDate, kComment, kBad };

  ExpositionLines(const Input& input, const EventOptions& options)
      : text_(input), dates_(options), reads_dated_comments_(!options.first_time_ms) {}

  bool Next() {
    do {
      if (std::exchange(is_in_line_, true)) text_.SkipLine();
      ++number_;
      size_t end = 0;
      while ((end = text_.window().find('\n')) == std::string_view::npos && text_.window().size() <= kEventBytesMax &&
             text_.Extend()) {
      }
      if (text_.window().empty()) return false;
      line_ = text_.window().substr(0, end);
      if (line_.size() > kEventBytesMax) {
        kind_ = Kind::kBad;
        fault_ = fmt::format("the line is longer than {} MiB", kEventBytesMax >> 20);
        return true;
      }
      line_ = Trim(line_);
    } while (line_.empty());
    kind_ = Classify();
    return true;
  }

  Kind kind() const { return kind_; }
  uint64_t number() const { return number_; }
  std::string_view text() const { return line_; }
  bool Declares(std::string_view keyword) const {
    std::string_view rest = Trim(line_.substr(1));
    return kind_ == Kind::kComment && Take(rest, keyword) && (rest.empty() || rest[0] == ' ' || rest[0] == '\t');
  }

  // Each for its kind.
  const ExpositionReader& sample() const { return *sample_; }
  int64_t date_ms() const { return date_ms_; }
  const std::string& fault() const { return fault_; }

 private:
  Kind Classify() {
    if (line_.front() == '#') return reads_dated_comments_ && ReadDate() ? Kind::kDate : Kind::kComment;
    try {
      sample_.emplace(ExpositionReader::OfSample(line_));
      return Kind::kSample;
    } catch (const Error& error) {
      fault_ = error.what();
    }
    return ReadDate() ? Kind::kDate : Kind::kBad;
  }

  // Also as in "# DATE" or "=== DATE ===".
  bool ReadDate() {
    constexpr std::string_view kOrnaments = "#=-* \t";
    const size_t begin = line_.find_first_not_of(kOrnaments);
    if (begin == std::string_view::npos) return false;
    date_ms_ = dates_.Read(line_.substr(begin, line_.find_last_not_of(kOrnaments) + 1 - begin)).value_or(0);
    return date_ms_ >= kDateLineMsMin;
  }

  TextReader text_;
  TimeReader dates_;
  bool reads_dated_comments_;
  bool is_in_line_ = false;
  uint64_t number_ = 0;
  std::string_view line_;
  Kind kind_ = Kind::kBad;
  std::optional<ExpositionReader> sample_;
  int64_t date_ms_ = 0;
  std::string fault_;
};

// The series that a scrape has had so far, by their hashes.
class ScrapeSeries {
 public:
  // Returns the line on which the scrape had this series before, or 0.
  uint64_t Add(size_t hash, uint64_t line) {
    if (const auto known = lines_.find(hash); known != lines_.end()) return known->second;
    if (lines_.size() < kScrapeSeriesMax) lines_.emplace(hash, line);
    return 0;
  }
  void Clear() { lines_.clear(); }

 private:
  absl::flat_hash_map<size_t, uint64_t> lines_;
};

// What must be known of a whole file before its first sample is stored.
struct ExpositionSurvey {
  ExpositionSurvey(const Input& input, const EventOptions& options) {
    ScrapeSeries scrape;
    for (ExpositionLines lines(input, options); lines.Next();) {
      is_open_metrics = is_open_metrics || lines.Declares("EOF") || lines.Declares("UNIT");
      if (lines.kind() == ExpositionLines::Kind::kDate) ++date_lines;
      if (lines.kind() == ExpositionLines::Kind::kBad && first_fault.empty()) {
        first_fault = fmt::format("line {} ({})", lines.number(), Excerpt(lines.text()));
      }
      if (lines.kind() != ExpositionLines::Kind::kSample) continue;
      if (std::string_view time = lines.sample().time_text(); !time.empty()) {
        ++timed_samples;
        if (TakeDigits(time).size() == kEpochSecondsDigits) ++samples_like_seconds;
      } else if (scrape.Add(absl::HashOf(lines.sample().series()), lines.number()) == 0) {
        ++timeless_series;
      } else if (timeless_repeats++ == 0) {
        first_repeat_line = lines.number();
      }
    }
  }

  // A few repeats are an exporter's slip, and cost only themselves.
  bool has_several_scrapes() const { return timeless_repeats * 10 > timeless_series; }
  bool seems_in_seconds() const { return samples_like_seconds * 10 > timed_samples * 9; }

  bool is_open_metrics = false;
  uint64_t date_lines = 0;
  uint64_t timed_samples = 0;
  uint64_t samples_like_seconds = 0;
  uint64_t timeless_series = 0;
  uint64_t timeless_repeats = 0;
  uint64_t first_repeat_line = 0;
  std::string first_fault;
};

class ExpositionDecoder {
 public:
  // `scrape_ms` is the time of the samples that have none, until a date line or a repeat changes it.
  ExpositionDecoder(bool in_seconds, std::optional<int64_t> scrape_ms, std::optional<int64_t> interval_ms, Sink& sink)
      : in_seconds_(in_seconds), scrape_ms_(scrape_ms), interval_ms_(interval_ms), writer_(sink) {}

  void Add(const ExpositionLines& lines) {
    if (lines.kind() == ExpositionLines::Kind::kBad) return writer_.report().Reject(lines.number(), lines.fault());
    // `date` counts whole seconds, so scrapes that come faster share one.
    if (lines.kind() == ExpositionLines::Kind::kDate && std::exchange(date_ms_, lines.date_ms()) != lines.date_ms()) {
      StoreHeld();
      scrape_ms_ = date_ms_;
      scrape_.Clear();
    }
    if (lines.kind() != ExpositionLines::Kind::kSample) return;
    const ExpositionReader& sample = lines.sample();
    const Series* series = nullptr;
    try {
      series = &SeriesOf(sample);
    } catch (const Error& error) {
      return writer_.report().Reject(lines.number(), error.what());
    }
    if (sample.time_text().empty()) return AddTimeless(*series, sample.value(), lines.number());
    const std::optional<int64_t> time_ms =
        in_seconds_ ? ParseEpoch(sample.time_text()) : ParseInteger<int64_t>(sample.time_text());
    if (time_ms) return Store(*series, sample.value(), *time_ms, lines.number());
    writer_.report().Reject(lines.number(),
                            fmt::format("the timestamp {} is not {} since 1970", Excerpt(sample.time_text()),
                                        in_seconds_ ? "seconds" : "whole milliseconds"));
  }

  Report Finish() {
    StoreHeld();
    return writer_.Finish();
  }

 private:
  struct Series {
    std::string metric;
    std::string label_key;
    size_t hash = 0;
  };
  struct HeldSample {
    Series series;
    double value = 0;
    uint64_t line = 0;
  };

  // Valid until the next call.
  const Series& SeriesOf(const ExpositionReader& sample) {
    if (const auto known = named_.find(sample.series()); known != named_.end()) return known->second;
    ExpositionReader::LabelSet all = sample.Labels();
    Series series{std::move(all.extract(std::string(kMetricNameLabel)).mapped())};
    labels_.clear();
    for (const auto& [name, value] : all) labels_.push_back({name, value});
    AppendLabelKey(labels_, series.label_key);
    series.hash = absl::HashOf(series.metric, series.label_key);
    named_bytes_ += 2 * (sample.series().size() + sizeof series);
    if (named_bytes_ > kNamedSeriesBytesMax) {
      named_.clear();
      named_bytes_ = 0;
    }
    return named_[sample.series()] = std::move(series);
  }

  // A repeated series shows that another scrape has begun, but new series may have come first in that. So wherever the
  // file's first metric comes round again, samples are held until a repeat tells to which scrape they belong.
  void AddTimeless(const Series& series, double value, uint64_t line) {
    if (!scrape_ms_)
      return writer_.report().Reject(line, "no date line comes before it; give its time with --first-time");
    if (first_metric_.empty()) first_metric_ = series.metric;
    const bool comes_round = !std::exchange(is_in_first_metric_, series.metric == first_metric_) && is_in_first_metric_;
    if (comes_round || held_bytes_ > kHeldSeriesBytesMax) StoreHeld();

    if (const uint64_t earlier_line = scrape_.Add(series.hash, line); earlier_line != 0) {
      if (!interval_ms_) {
        return writer_.report().Reject(
            line,
            fmt::format("line {} has this series at the same time; if another scrape begins here, put a date line "
                        "before it, or give --first-time and --interval",
                        earlier_line));
      }
      if (!held_.empty() && held_.front().line <= earlier_line) StoreHeld();
      scrape_ms_ = std::min(*scrape_ms_ + *interval_ms_, kTimeMsMax + 1);
      scrape_.Clear();
      scrape_.Add(series.hash, line);
      for (const HeldSample& held : held_) scrape_.Add(held.series.hash, held.line);
      StoreHeld();
    } else if (interval_ms_ && (comes_round || !held_.empty())) {
      held_.push_back({series, value, line});
      held_bytes_ += sizeof(HeldSample) + series.metric.size() + series.label_key.size();
      return;
    }
    Store(series, value, *scrape_ms_, line);
  }

  void StoreHeld() {
    for (const HeldSample& held : held_) Store(held.series, held.value, *scrape_ms_, held.line);
    held_.clear();
    held_bytes_ = 0;
  }

  void Store(const Series& series, double value, int64_t time_ms, uint64_t line) {
    if (time_ms < -kTimeMsMax || time_ms > kTimeMsMax) {
      return writer_.report().Reject(line, fmt::format("the time {} is out of range; it counts milliseconds", time_ms));
    }
    labels_.clear();
    ForEachLabel(series.label_key, [&](Label label) { labels_.push_back(label); });
    writer_.SetLabels(labels_);
    writer_.AddField(metrics_.Get(series.metric), value);
    writer_.EndEvent(time_ms);
  }

  const bool in_seconds_;
  std::optional<int64_t> scrape_ms_;
  const std::optional<int64_t> interval_ms_;
  BatchWriter writer_;
  MetricSlots metrics_;
  std::vector<Label> labels_;

  absl::flat_hash_map<std::string, Series> named_;  // By their text.
  size_t named_bytes_ = 0;

  std::optional<int64_t> date_ms_;
  ScrapeSeries scrape_;
  std::string first_metric_;
  bool is_in_first_metric_ = true;
  std::vector<HeldSample> held_;
  size_t held_bytes_ = 0;
};

bool HasLabels(const ExpositionReader& sample) {
  try {
    return sample.series().ends_with('}') && !sample.Labels().empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

// A row of a table can pass for a sample without labels, as "n1 97" does, but its header cannot.
bool LooksLikeExposition(const Input& input) {
  const EventOptions options;
  size_t samples = 0;
  size_t others = 0;
  bool is_telling = false;
  bool starts_with_sample = false;
  ExpositionLines lines(input, options);
  for (size_t count = 0; count < kJudgedLines && lines.Next(); ++count) {
    if (lines.kind() == ExpositionLines::Kind::kBad) ++others;
    is_telling = is_telling || lines.Declares("HELP") || lines.Declares("TYPE") || lines.Declares("EOF");
    if (lines.kind() != ExpositionLines::Kind::kSample) continue;
    const bool is_dcgmi_row = lines.sample().series() == "GPU";
    starts_with_sample = starts_with_sample || (others == 0 && !is_dcgmi_row);
    is_telling = is_telling || HasLabels(lines.sample());
    ++samples;
  }
  if (!is_telling) return starts_with_sample && samples >= others;
  // A file of one sample may have a title, a date that needs a flag, or curl's meter.
  constexpr size_t kOthersAllowed = 4;
  return samples == 0 ? others == 0 : others <= samples + kOthersAllowed;
}

Report DecodeExposition(const Input& input, const EventOptions& options, std::optional<int64_t> modified_ms,
                        Sink& sink) {
  const ExpositionSurvey survey(input, options);
  const bool is_dated = survey.date_lines > 0;
  if (survey.has_several_scrapes() && !is_dated && !(options.first_time_ms && options.interval_ms)) {
    throw Error(
        ErrorKind::kBadInput,
        fmt::format(
            "line {} repeats a series, so the file holds several scrapes, but nothing tells their times; "
            "give --first-time and --interval{}",
            survey.first_repeat_line,
            survey.first_fault.empty()
                ? ", or put the output of `date` before each"
                : fmt::format(". If {} is a date, it may need --timezone or --date-order", survey.first_fault)));
  }

  std::optional<int64_t> first_ms = options.first_time_ms;
  if (!first_ms && !is_dated) first_ms = modified_ms.value_or(options.now_ms);
  ExpositionDecoder decoder(survey.is_open_metrics || survey.seems_in_seconds(), first_ms,
                            is_dated || options.first_time_ms ? options.interval_ms : std::nullopt, sink);
  for (ExpositionLines lines(input, options); lines.Next();) decoder.Add(lines);
  Report report = decoder.Finish();

  report.format = survey.is_open_metrics ? "OpenMetrics" : "Prometheus text";
  if (!survey.is_open_metrics && survey.seems_in_seconds()) {
    report.notes.emplace_back(
        "there is no # EOF, but the timestamps are taken as seconds, since as milliseconds they "
        "would lie early in 1970");
  }
  if (survey.timeless_series == 0) return report;
  if (is_dated) {
    report.notes.emplace_back("samples without a timestamp take the time of the date line before them");
  } else if (options.first_time_ms) {
    report.notes.push_back(fmt::format("samples without a timestamp {} {}, from --first-time",
                                       survey.timeless_repeats > 0 ? "begin at" : "are at", FormatRfc3339(*first_ms)));
  } else {
    report.notes.push_back(fmt::format(
        "samples without a timestamp are at {}, {}; --first-time gives another time", FormatRfc3339(*first_ms),
        modified_ms ? "when the file was last modified" : "the present, so another import would add them again"));
  }
  return report;
}

}  // namespace kiln::ingest

#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/csv_column.h"
#include "ingest/event_time.h"
#include "ingest/events.h"

// The times of a file's rows, where one row alone does not tell its own.
namespace kiln::ingest {

// What a file's dates say about the order of day and month.
class DateSurvey {
 public:
  void Add(std::string_view text, uint64_t line);
  // `given`, if that is known. Throws kBadInput if the dates contradict each other, or need an order and show none.
  DateOrder Order(DateOrder given) const;

 private:
  Tally day_first_;
  Tally month_first_;
  Tally either_;
};

// Reads the times of one file, in the order of its rows. A time without a zone is in the options' zone. Where that
// zone has it twice, it is the one that continues the rows above; where not at all, the clock is taken to be unchanged.
// A time of day gets its date from the options' first time or from SetDate, and the next one after each midnight.
class TimeReader {
 public:
  // Whose time it is, as a label key and perhaps a metric. One that comes again at a time that the zone has twice has
  // moved on to the other.
  struct Series {
    std::string_view label_key;
    std::string_view metric;
  };

  explicit TimeReader(const EventOptions& options) : TimeReader(options, options.date_order) {}
  TimeReader(const EventOptions& options, DateOrder order);

  // Empty if it cannot be read, which Explain then explains.
  std::optional<int64_t> Read(std::string_view text, const Series& series = {});
  // The same for a cell that a spreadsheet may have formatted as a number.
  std::optional<int64_t> ReadCell(std::string_view text, DecimalMark mark, const Series& series);
  std::string Explain(std::string_view text) const;

  // The times of day that follow are at or after this moment.
  void SetDate(int64_t time_ms);
  bool has_date() const { return midnight_ms_.has_value(); }

  void AddNotes(std::vector<std::string>& notes) const;

 private:
  int64_t OnTheClock(int64_t time_ms) const;
  int64_t Place(int64_t clock_ms, const Series& series);
  int64_t Choose(int64_t earlier_ms, int64_t later_ms, size_t series);
  std::optional<int64_t> PlaceNamed(int64_t clock_ms, std::string_view zone_name) const;

  absl::TimeZone zone_;
  DateOrder order_;
  std::optional<int64_t> midnight_ms_;  // On the zone's clock.
  int64_t time_of_day_ms_ = 0;

  std::optional<int64_t> previous_ms_;
  int64_t trend_ = 0;  // Steps forward, less steps back.
  int64_t step_ms_ = 0;
  absl::flat_hash_set<size_t> series_at_previous_;  // Hashes, kept only for a time that the zone has twice.
  uint64_t repeated_times_ = 0;
  uint64_t skipped_times_ = 0;
  std::string scratch_;
};

// Times for rows that have none. Given a start and an interval, each series that comes again begins a round, one
// interval after the last. Otherwise all rows fall on the start, or on now.
class TimelessClock {
 public:
  explicit TimelessClock(const EventOptions& options);

  void Restart(int64_t start_ms);
  bool has_start() const { return has_start_; }
  bool advances() const { return has_start_ && interval_ms_ > 0; }
  int64_t Next(const TimeReader::Series& series);

 private:
  int64_t time_ms_;
  int64_t interval_ms_;
  bool has_start_;
  absl::flat_hash_set<size_t> round_;  // Hashes, of the first million or so.
};

}  // namespace kiln::ingest

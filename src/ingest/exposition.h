#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "model/metadata.h"

namespace kiln::ingest {

enum class ExpositionFormat { kText, kOpenMetrics };

inline constexpr uint64_t kPrometheusNanBits = 0x7ff8000000000001;  // The NaN that Prometheus stores.

// Reads Prometheus's text format, 0.0.4 or 1.0.0, or OpenMetrics, a line at a time and without allocating. It skips
// exemplars, and takes a byte-order mark, CRLF and a missing last newline. What is malformed throws kBadInput, naming
// the line. Borrows the text.
class ExpositionReader {
 public:
  using Format = ExpositionFormat;
  using LabelSet = std::map<std::string, std::string, std::less<>>;
  enum class Line { kEnd, kSample, kHelp, kType, kUnit };

  ExpositionReader(std::string_view text, Format format);
  // Has read `line` as a sample of either format. Its faults leave the line's number to the caller.
  static ExpositionReader OfSample(std::string_view line);

  // `expected` is a guess at the next sample's `series()`, taken from an earlier reading in which its Labels were well
  // formed. A right guess saves scanning them.
  Line Next(std::string_view expected = {});

  // Of a sample. Its name and labels as they were written; only Labels checks them fully.
  std::string_view series() const { return series_; }
  double value() const { return value_; }
  std::optional<int64_t> time_ms() const { return time_ms_; }
  // As it was written; empty if there is none.
  std::string_view time_text() const { return time_text_; }
  // With `__name__` and with empty values. A histogram's `le` and a summary's `quantile` are spelled as in
  // Prometheus 3.
  LabelSet Labels() const;

  // Of the other lines. These two are still escaped.
  std::string_view family() const { return family_; }
  std::string_view text() const { return text_; }
  // From the last TYPE line.
  MetricType type() const { return type_; }

  [[noreturn]] void Fail(std::string_view fault) const;

 private:
  std::optional<Line> ReadComment();
  bool TakeExpected(std::string_view expected);
  void TakeSeries();
  void ReadValueAndTime();
  std::string_view TakeRestOfLine();
  std::string_view TakeQuoted(std::string_view& text) const;

  const std::string_view all_;
  const Format format_;
  std::string_view rest_;
  const char* line_ = nullptr;
  bool numbers_lines_ = true;

  std::string_view series_;
  double value_ = 0;
  std::optional<int64_t> time_ms_;
  std::string_view time_text_;
  std::string_view family_;
  std::string_view text_;
  MetricType type_ = MetricType::kUnknown;
};

// Undoes `\\`, `\n` and, if `quotes`, `\"`. Any other backslash stands for itself.
std::string Unescape(std::string_view text, bool quotes = true);

// Whether it needs no quotes as the name of a metric, or else of a label.
bool IsLegacyName(std::string_view name, bool of_metric);

}  // namespace kiln::ingest

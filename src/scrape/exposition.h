#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/yaml.h"
#include "model/metadata.h"

namespace kiln::scrape {

enum class Format { kText, kOpenMetrics };

// Reads Prometheus's text format, 0.0.4 or 1.0.0, or OpenMetrics, a line at a time and without allocating. It skips
// exemplars, and takes a byte-order mark, CRLF and a missing last newline. What is malformed throws kBadInput, naming
// the line. Borrows the text.
class ExpositionReader {
 public:
  enum class Line { kEnd, kSample, kHelp, kType, kUnit };

  ExpositionReader(std::string_view text, Format format);

  // `expected` is a guess at the next sample's `series()`, taken from an earlier reading in which its Labels were well
  // formed. A right guess saves scanning them.
  Line Next(std::string_view expected = {});

  // Of a sample. Its name and labels as they were written; only Labels checks them fully.
  std::string_view series() const { return series_; }
  double value() const { return value_; }
  std::optional<int64_t> time_ms() const { return time_ms_; }
  // With `__name__` and with empty values. A histogram's `le` and a summary's `quantile` are spelled as in
  // Prometheus 3.
  config::LabelSet Labels() const;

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

  std::string_view series_;
  double value_ = 0;
  std::optional<int64_t> time_ms_;
  std::string_view family_;
  std::string_view text_;
  MetricType type_ = MetricType::kUnknown;
};

// Undoes `\\`, `\n` and, if `quotes`, `\"`. Any other backslash stands for itself.
std::string Unescape(std::string_view text, bool quotes = true);

// Whether it needs no quotes as the name of a metric, or else of a label.
bool IsLegacyName(std::string_view name, bool of_metric);

}  // namespace kiln::scrape

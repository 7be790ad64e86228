#include "ingest/exposition.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "ingest/number.h"
#include "ingest/text.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

void SkipBlanks(std::string_view& text) {
  while (!text.empty() && IsBlank(text.front())) text.remove_prefix(1);
}

template <typename Belongs>
std::string_view TakeWhile(std::string_view& text, Belongs belongs) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, belongs));
  text.remove_prefix(taken.size());
  return taken;
}

// With the blanks on either side.
std::string_view TakeWord(std::string_view& text) {
  SkipBlanks(text);
  const std::string_view word = TakeWhile(text, [](char c) { return !IsBlank(c) && c != '\n'; });
  SkipBlanks(text);
  return word;
}

std::string_view TakeName(std::string_view& text, bool of_metric) {
  if (text.empty() || IsDigit(text.front())) return {};
  return TakeWhile(text, [&](char c) { return absl::ascii_isalnum(c) || c == '_' || (of_metric && c == ':'); });
}

// As Go's %g with the fewest digits, and with ".0" after a whole number.
std::string SpellBound(double bound) {
  if (std::isnan(bound)) return "NaN";
  if (std::isinf(bound)) return bound > 0 ? "+Inf" : "-Inf";
  if (bound == 0) return "0.0";
  const bool is_plain = std::abs(bound) >= 1e-4 && std::abs(bound) < 1e6;
  std::array<char, 32> digits;
  const std::string text(digits.data(),
                         std::to_chars(digits.begin(), digits.end(), bound,
                                       is_plain ? std::chars_format::fixed : std::chars_format::scientific)
                             .ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::optional<MetricType> TypeNamed(std::string_view name) {
  if (name == "untyped") return MetricType::kUnknown;
  for (uint8_t type = 0; type <= static_cast<uint8_t>(MetricType::kStateSet); ++type) {
    if (name == MetricTypeName(static_cast<MetricType>(type))) return static_cast<MetricType>(type);
  }
  return std::nullopt;
}

}  // namespace

ExpositionReader::ExpositionReader(std::string_view text, Format format) : all_(text), format_(format), rest_(text) {
  Take(rest_, kByteOrderMark);
}

ExpositionReader ExpositionReader::OfSample(std::string_view line) {
  ExpositionReader reader(line, Format::kOpenMetrics);
  reader.numbers_lines_ = false;
  reader.line_ = reader.rest_.data();
  reader.TakeSeries();
  reader.ReadValueAndTime();
  return reader;
}

ExpositionReader::Line ExpositionReader::Next(std::string_view expected) {
  while (true) {
    TakeWhile(rest_, [](char c) { return IsBlank(c) || c == '\n'; });
    line_ = rest_.data();
    if (rest_.empty()) {
      if (format_ == Format::kOpenMetrics) throw Error(ErrorKind::kBadInput, "data does not end with # EOF");
      return Line::kEnd;
    }
    if (rest_.front() != '#') break;
    if (const std::optional<Line> line = ReadComment()) return *line;
  }
  if (!TakeExpected(expected)) TakeSeries();
  ReadValueAndTime();
  return Line::kSample;
}

std::string_view ExpositionReader::TakeRestOfLine() {
  std::string_view line = rest_.substr(0, rest_.find('\n'));
  rest_.remove_prefix(line.size());
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

std::optional<ExpositionReader::Line> ExpositionReader::ReadComment() {
  std::string_view line = TakeRestOfLine();
  if (TakeWord(line) != "#") return std::nullopt;
  const std::string_view keyword = TakeWord(line);
  if (format_ == Format::kOpenMetrics && keyword == "EOF" && line.empty()) {
    if (rest_.find_first_not_of(" \t\r\n") != std::string_view::npos) Fail("unexpected data after # EOF");
    return Line::kEnd;
  }
  const bool is_unit = format_ == Format::kOpenMetrics && keyword == "UNIT";
  if ((keyword != "HELP" && keyword != "TYPE" && !is_unit) || line.empty()) return std::nullopt;

  family_ = line.starts_with('"') ? TakeQuoted(line) : TakeName(line, true);
  if (family_.empty()) Fail("expected a metric's name");
  text_ = line.substr(!line.empty() && IsBlank(line.front()) ? 1 : 0);
  if (!IsUtf8(family_) || !IsUtf8(text_)) Fail("it is not valid UTF-8");
  if (keyword != "TYPE") return is_unit ? Line::kUnit : Line::kHelp;
  const std::optional<MetricType> type = TypeNamed(absl::StripAsciiWhitespace(text_));
  if (!type) Fail("invalid metric type");
  type_ = *type;
  return Line::kType;
}

bool ExpositionReader::TakeExpected(std::string_view expected) {
  if (expected.empty() || !rest_.starts_with(expected)) return false;
  std::string_view after = rest_.substr(expected.size());
  if (!expected.ends_with('}')) {  // The name may go on, or labels may follow.
    if (after.empty() || !IsBlank(after.front())) return false;
    SkipBlanks(after);
    if (after.starts_with('{')) return false;
  }
  series_ = rest_.substr(0, expected.size());
  rest_ = after;
  return true;
}

void ExpositionReader::TakeSeries() {
  const std::string_view name = TakeName(rest_, true);
  const char* end = rest_.data();
  const bool is_set_off = rest_.empty() || IsBlank(rest_.front()) || rest_.front() == '\n';
  SkipBlanks(rest_);
  if (Take(rest_, "{")) {
    while (!Take(rest_, "}")) {
      if (rest_.empty() || rest_.front() == '\n') Fail("the labels do not end with }");
      if (rest_.front() == '"') {
        TakeQuoted(rest_);
      } else {
        rest_.remove_prefix(1);
      }
    }
    end = rest_.data();
  } else if (name.empty() || !is_set_off) {
    Fail("expected a metric's name, with only letters, digits, _ and : unless it is quoted");
  }
  series_ = {line_, end};
}

// `text` starts with a quote. Returns what stands inside.
std::string_view ExpositionReader::TakeQuoted(std::string_view& text) const {
  for (size_t i = 1; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] != '"') continue;
    const std::string_view inside = text.substr(1, i - 1);
    text.remove_prefix(i + 1);
    return inside;
  }
  Fail("a quote is not closed");
}

void ExpositionReader::ReadValueAndTime() {
  const std::optional<double> value = ParseNumber(TakeWord(rest_));
  if (!value) Fail("expected a number as the value");
  value_ = std::isnan(*value) ? FromBits(kPrometheusNanBits) : *value;
  time_ms_.reset();
  time_text_ = {};
  const auto line_ends = [&] {
    if (format_ == Format::kOpenMetrics && rest_.starts_with("# {")) TakeRestOfLine();  // An exemplar.
    return rest_.empty() || rest_.front() == '\n';
  };
  if (line_ends()) return;

  const std::string_view time = time_text_ = TakeWord(rest_);
  if (format_ == Format::kOpenMetrics) {
    const std::optional<double> seconds = ParseNumber(time);
    if (!seconds || !std::isfinite(*seconds)) Fail("expected a number as the timestamp");
    time_ms_ = static_cast<int64_t>(std::clamp(*seconds * 1000, -0x1p62, 0x1p62));
  } else {
    const auto [end, error] = std::from_chars(time.begin(), time.end(), time_ms_.emplace());
    if (error != std::errc() || end != time.end()) Fail("expected whole milliseconds as the timestamp");
  }
  if (!line_ends()) Fail("unexpected text after the timestamp");
}

ExpositionReader::LabelSet ExpositionReader::Labels() const {
  if (!IsUtf8(series_)) Fail("it is not valid UTF-8");
  LabelSet labels;
  const auto add = [&](const std::string& name, std::string value) {
    if (name.empty()) Fail("expected a label's name");
    if (!labels.emplace(name, std::move(value)).second) Fail(fmt::format("label {} is given twice", Excerpt(name)));
  };
  std::string_view text = series_;
  const std::string metric_label(kMetricNameLabel);
  std::string metric(TakeName(text, true));
  SkipBlanks(text);
  for (Take(text, "{"), SkipBlanks(text); !text.empty() && text.front() != '}'; SkipBlanks(text)) {
    const bool is_quoted = text.front() == '"';
    const std::string name = is_quoted ? Unescape(TakeQuoted(text)) : std::string(TakeName(text, false));
    SkipBlanks(text);
    if (Take(text, "=")) {
      SkipBlanks(text);
      if (!text.starts_with('"')) Fail("expected a label's value in double quotes");
      add(name, Unescape(TakeQuoted(text)));
    } else if (is_quoted && metric.empty() && !name.empty()) {
      metric = name;
    } else {
      Fail("expected a label such as name=\"value\"");
    }
    SkipBlanks(text);
    Take(text, ",");
  }
  if (metric.empty()) Fail("the metric has no name");
  add(metric_label, std::move(metric));

  if (type_ == MetricType::kHistogram || type_ == MetricType::kSummary) {
    if (const auto bound = labels.find(type_ == MetricType::kHistogram ? "le" : "quantile"); bound != labels.end()) {
      if (const std::optional<double> number = ParseNumber(bound->second)) bound->second = SpellBound(*number);
    }
  }
  return labels;
}

void ExpositionReader::Fail(std::string_view fault) const {
  const std::string_view from_line(line_, all_.end());
  const std::string place = numbers_lines_ ? fmt::format("line {}: ", 1 + std::count(all_.begin(), line_, '\n')) : "";
  throw Error(ErrorKind::kBadInput,
              fmt::format("{}{}: {}", place, fault, Excerpt(from_line.substr(0, from_line.find('\n')))));
}

std::string Unescape(std::string_view text, bool quotes) {
  std::string plain;
  for (size_t slash = text.find('\\'); slash != std::string_view::npos; slash = text.find('\\')) {
    plain.append(text.substr(0, slash));
    text.remove_prefix(slash + 1);
    if (Take(text, "n")) {
      plain.push_back('\n');
    } else if (quotes && Take(text, "\"")) {
      plain.push_back('"');
    } else {
      Take(text, "\\");
      plain.push_back('\\');
    }
  }
  return plain.append(text);
}

bool IsLegacyName(std::string_view name, bool of_metric) { return !TakeName(name, of_metric).empty() && name.empty(); }

}  // namespace kiln::ingest

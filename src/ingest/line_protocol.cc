#include "ingest/line_protocol.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "ingest/batch_writer.h"
#include "ingest/byte_stream.h"
#include "ingest/number.h"
#include "ingest/text.h"
#include "ingest/text_reader.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr std::string_view kDatabaseLabel = "db";

// What a backslash escapes, besides itself.
constexpr std::string_view kMeasurementEscapes = ", ";
constexpr std::string_view kKeyEscapes = ", =";

void SkipBlanks(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size())); }

// Moves the front of `text` to `out`, up to an unescaped space or comma, or with `is_key` an equals sign.
void TakeName(std::string_view& text, std::string_view escapes, bool is_key, std::string& out) {
  size_t copied = 0;
  size_t at = 0;
  for (; at < text.size() && text[at] != ' ' && text[at] != ',' && !(is_key && text[at] == '='); ++at) {
    if (text[at] != '\\' || at + 1 == text.size()) continue;
    if (text[at + 1] != '\\' && escapes.find(text[at + 1]) == std::string_view::npos) continue;
    out.append(text.substr(copied, at - copied));
    copied = ++at;
  }
  out.append(text.substr(copied, at - copied));
  text.remove_prefix(at);
}

// `text` starts after the opening quote. False if there is no closing one.
bool SkipString(std::string_view& text) {
  for (size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] != '"') continue;
    text.remove_prefix(at + 1);
    return true;
  }
  return false;
}

std::optional<double> ParseFieldValue(std::string_view text) {
  if (text.ends_with('i')) return ParseInteger<int64_t>(text.substr(0, text.size() - 1));
  if (text.ends_with('u')) return ParseInteger<uint64_t>(text.substr(0, text.size() - 1));
  if (const std::optional<double> number = ParseNumber(text)) return number;
  if (IsOneOf(text, {"t", "true"})) return 1;
  if (IsOneOf(text, {"f", "false"})) return 0;
  return std::nullopt;
}

// Rounds down. Empty if out of range.
std::optional<int64_t> MillisecondsOf(int64_t time, int64_t unit_ns) {
  if (unit_ns < kMillisecondNs) {
    const int64_t units = kMillisecondNs / unit_ns;
    const int64_t time_ms = time / units - (time % units < 0 ? 1 : 0);
    return std::abs(time_ms) <= kTimeMsMax ? std::optional(time_ms) : std::nullopt;
  }
  const int64_t unit_ms = unit_ns / kMillisecondNs;
  if (time < -kTimeMsMax / unit_ms || time > kTimeMsMax / unit_ms) return std::nullopt;
  return time * unit_ms;
}

// Borrows its arguments. A bad line costs no exception, as a body may hold millions.
class PointDecoder {
 public:
  PointDecoder(const LineProtocolOptions& protocol, const PushOptions& options, BatchWriter& writer)
      : protocol_(protocol), writer_(writer), budget_(options.decoded_bytes_max) {}

  void Decode(std::string_view line, uint64_t number) {
    SkipBlanks(line);
    if (line.empty() || line.starts_with('#')) return;
    rest_ = line;
    number_ = number;
    if (line.size() > kEventBytesMax) {
      Reject("the line is longer than 4 MiB");
    } else if (ReadSeries() && ReadFields() && ReadTime()) {
      Write();
    }
  }

  uint64_t skipped_strings() const { return skipped_strings_; }

 private:
  // Returns false.
  bool Reject(std::string_view reason, std::optional<std::string_view> text = std::nullopt) {
    Report& report = writer_.report();
    if (text && report.ok()) {
      report.Reject(number_, fmt::format("{}: {}", reason, Excerpt(*text)));
    } else {
      report.Reject(number_, reason);
    }
    return false;
  }

  bool ReadSeries() {
    measurement_.clear();
    TakeName(rest_, kMeasurementEscapes, false, measurement_);
    if (measurement_.empty()) return Reject("the point has no measurement");

    labels_.clear();
    tag_text_.clear();
    tag_text_.reserve(rest_.size());  // So that it never moves under the labels.
    const auto take = [&](bool is_key) {
      const size_t begin = tag_text_.size();
      TakeName(rest_, kKeyEscapes, is_key, tag_text_);
      return std::string_view(tag_text_).substr(begin);
    };
    while (Take(rest_, ",")) {
      const std::string_view key = take(true);
      if (key.empty()) return Reject("a tag has no key");
      const std::string_view value = Take(rest_, "=") ? take(false) : "";
      if (value.empty()) return Reject("a tag has no value", key);
      labels_.push_back({key, value});
    }
    if (std::ranges::find(labels_, kDatabaseLabel, &Label::name) == labels_.end()) {
      labels_.push_back({kDatabaseLabel, protocol_.database});
    }
    return true;
  }

  bool ReadFields() {
    SkipBlanks(rest_);
    if (rest_.empty()) return Reject("the point has no fields");
    names_.Clear();
    values_.clear();
    strings_ = 0;
    size_t name_bytes = 0;
    do {
      name_.assign(measurement_).push_back('_');
      TakeName(rest_, kKeyEscapes, true, name_);
      budget_.Charge(name_.size());
      name_bytes += name_.size();
      if (name_bytes > kEventBytesMax) return Reject("the point's names take more than 4 MiB");
      const std::string_view key = std::string_view(name_).substr(measurement_.size() + 1);
      if (key.empty()) return Reject("a field has no key");
      if (!Take(rest_, "=")) return Reject("a field has no value", key);
      if (Take(rest_, "\"")) {
        if (!SkipString(rest_)) return Reject("a field's string does not end on its line", key);
        ++strings_;
        continue;
      }
      const std::string_view text = rest_.substr(0, rest_.find_first_of(", \t"));
      rest_.remove_prefix(text.size());
      const std::optional<double> value = ParseFieldValue(text);
      if (!value) return Reject("a field's value is not a number, a boolean or a quoted string", text);
      if (!IsUtf8(name_)) return Reject("a measurement or field key is not valid UTF-8", name_);
      names_.Add(name_);
      values_.push_back(*value);
    } while (Take(rest_, ","));
    return rest_.empty() || rest_[0] == ' ' || rest_[0] == '\t' || Reject("text follows a string", rest_);
  }

  bool ReadTime() {
    const std::string_view text = Trim(rest_);
    time_ms_ = protocol_.now_ms;
    if (text.empty()) return true;
    const std::optional<int64_t> time = ParseInteger<int64_t>(text);
    if (!time) return Reject("the timestamp is not a whole number of 64 bits", text);
    const std::optional<int64_t> time_ms = MillisecondsOf(*time, protocol_.unit_ns);
    time_ms_ = time_ms.value_or(0);
    return time_ms || Reject("the timestamp is out of range for its precision", text);
  }

  void Write() {
    budget_.Charge(protocol_.database.size());
    try {
      writer_.SetLabels(labels_);
    } catch (const Error& error) {
      Reject(error.what());
      return;
    }
    for (size_t i = 0; i < values_.size(); ++i) writer_.AddField(metrics_.Get(names_[i]), values_[i]);
    writer_.EndEvent(time_ms_);
    skipped_strings_ += strings_;
  }

  const LineProtocolOptions& protocol_;
  BatchWriter& writer_;
  TextBudget budget_;
  MetricSlots metrics_;
  uint64_t skipped_strings_ = 0;

  // The line in hand.
  std::string_view rest_;
  uint64_t number_ = 0;
  std::string measurement_;
  std::string tag_text_;
  std::vector<Label> labels_;
  std::string name_;
  StringList names_;
  std::vector<double> values_;
  uint64_t strings_ = 0;
  int64_t time_ms_ = 0;
};

}  // namespace

std::optional<int64_t> NanosecondsOfPrecision(std::string_view precision) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, int64_t>>({
      {"n", 1},
      {"ns", 1},
      {"u", 1000},
      {"us", 1000},
      {"µ", 1000},
      {"µs", 1000},
      {"ms", kMillisecondNs},
      {"s", kSecondMs * kMillisecondNs},
      {"m", kMinuteMs * kMillisecondNs},
      {"h", kHourMs * kMillisecondNs},
  });
  for (const auto& [name, unit_ns] : kUnits) {
    if (name == precision) return unit_ns;
  }
  return std::nullopt;
}

Report DecodeLineProtocol(std::string_view body, const LineProtocolOptions& protocol, Sink& sink,
                          const PushOptions& options) {
  std::string storage;
  const Input input = MemoryInput(PlainBody(body, options.decoded_bytes_max, storage));
  return WriteAllOrNothing(sink, [&](BatchWriter& writer) {
    PointDecoder decoder(protocol, options, writer);
    TextReader reader(input);
    for (uint64_t number = 1; !reader.Peek(1).empty(); ++number) {
      while (reader.window().find('\n') == std::string_view::npos && reader.Extend()) {
      }
      decoder.Decode(reader.window().substr(0, reader.window().find('\n')), number);
      reader.SkipLine();
    }
    if (decoder.skipped_strings() > 0) {
      writer.report().notes.push_back(fmt::format("{} string fields were not stored", decoder.skipped_strings()));
    }
  });
}

}  // namespace kiln::ingest

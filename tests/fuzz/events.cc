// Events and the logs of GPU tools. The first line of an input holds its settings, as in "timezone=UTC&labels=gpu".

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/time.h"
#include "checked_sink.h"
#include "ingest/gpu_log.h"
#include "ram_folder.h"

namespace kiln::fuzz {
namespace {

using ingest::EventFormat;

ingest::EventOptions TakeSettings(std::string_view& input) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(input, absl::MaxSplits('\n', 1));
  input = parts.second;
  const std::vector<std::string> flags = absl::StrSplit(parts.first, '&');
  ingest::EventOptions options = ingest::Settings(flags);
  for (const std::string& flag : flags) {
    if (flag.starts_with("labels=")) options.labels = ingest::ParseLabelList(flag.substr(flag.find('=') + 1));
  }
  options.now_ms = ingest::kTestNowMs;
  return options;
}

// The same text as another program would save it. Empty if there is no such other form.
std::optional<std::string> SavedOtherwise(std::string_view body, EventFormat format) {
  constexpr size_t kReadBytes = 32 << 10;  // Of a TextReader.
  const auto is_plain = [](char c) { return absl::ascii_isprint(c) || c == '\n' || c == '\t'; };
  if (!std::ranges::all_of(body, is_plain)) return std::nullopt;
  const size_t choice = ChoiceFor(body, 16);
  if (choice == 0) return GzipInPieces(body);
  if (choice == 1) return "\xef\xbb\xbf" + absl::StrReplaceAll(body, {{"\n", "\r\n"}});
  if (choice == 2) {
    std::string wide = "\xff\xfe";
    for (const char c : body) wide.append({c, '\0'});
    return wide;
  }
  if (choice == 3 && format == EventFormat::kJson) {  // A read ends somewhere within the body.
    return std::string(kReadBytes - ChoiceFor(body, std::min(body.size() + 1, kReadBytes)), '\n').append(body);
  }
  return std::nullopt;
}

void DecodeInEveryForm(std::string_view body, const ingest::EventOptions& options) {
  const auto digest_of = [&](std::string_view bytes) {
    return DigestOfDecoded([&](Sink& sink) { return ingest::DecodeEvents(bytes, options, sink, kDecodedBytesMax); });
  };
  const uint64_t digest = digest_of(body);
  const std::optional<std::string> other = SavedOtherwise(body, options.format);
  if (!other || body.empty()) return;
  MustWork("another form of the text", [&] { Require(digest_of(*other) == digest, "all forms of a text read alike"); });
}

template <EventFormat kFormat>
void DecodeBody(std::string_view input) {
  ingest::EventOptions options = TakeSettings(input);
  options.format = kFormat;
  DecodeInEveryForm(input, options);
}

// A file is streamed, so it may be refused after some of it was stored.
void DecodeFile(std::string_view input) {
  const ingest::EventOptions options = TakeSettings(input);
  ingest::RecordingSink sink;
  const ingest::Report report = ingest::DecodeEventFile(AsFile(input), options, sink);
  Require(report.samples == sink.lines.size(), "the report counts the samples");
}

Inputs ParquetSeeds() {
  return {'\n' + FirstFormatFiles().at("cold/day=1970-01-01/metric=up/0000000075-0-65f2dd79.parquet")};
}

void ReadTime(std::string_view text) {
  using enum ingest::DateOrder;
  for (const std::optional<int64_t> time_ms :
       {ingest::ParseEpoch(text), ingest::ParseDateTime(text, kUnknown), ingest::ParseDateTime(text, kDayFirst),
        ingest::ParseDateTime(text, kMonthFirst)}) {
    Require(time_ms ? std::abs(*time_ms) <= kTimeMsMax : !ingest::ExplainBadTime(text).empty(),
            "a time can be stored, or its fault is explained");
  }
  ingest::ParseTimeOfDay(text);
  ingest::ParseTimeZone(text);
}

void ReadNumber(std::string_view text) {
  ingest::TakeUnit(text);
  std::string scratch;
  for (const ingest::DecimalMark mark : {ingest::DecimalMark::kPoint, ingest::DecimalMark::kComma}) {
    ingest::ParseQuantity(text, mark, scratch);
    if (const auto plain = ingest::Unformat(text, mark, scratch)) ingest::ParseNumber(*plain);
  }
}

void DecodeGpuLog(std::string_view input) {
  const ingest::EventOptions options = TakeSettings(input);
  if (!ingest::FindGpuLogDialect(ingest::MemoryInput(input), options)) throw Error(ErrorKind::kBadInput, "no GPU log");
  DecodeInEveryForm(input, options);
}

}  // namespace

Target EventsTarget() {
  return {"events",
          {{'e', DecodeBody<EventFormat::kDetect>},
           {'j', DecodeBody<EventFormat::kJson>},
           {'c', DecodeBody<EventFormat::kCsv>},
           {'a', DecodeBody<EventFormat::kArrow>},
           {'f', DecodeFile, ParquetSeeds},
           {'t', ReadTime},
           {'n', ReadNumber}}};
}

Target GpuLogsTarget() { return {"gpu_logs", {{'g', DecodeGpuLog}}}; }

}  // namespace kiln::fuzz

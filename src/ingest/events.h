#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ingest/byte_stream.h"
#include "ingest/event_time.h"
#include "ingest/limits.h"
#include "ingest/number.h"
#include "ingest/report.h"
#include "model/batch.h"

namespace kiln::ingest {

// kJson is JSON Lines, an array of objects or one object, which are told apart by their content.
enum class EventFormat { kDetect, kJson, kCsv, kArrow };

// For the value of a Content-Type header. A missing or generic type, such as curl's default, gives kDetect. Empty for a
// type that Kiln does not read, which deserves a 415.
std::optional<EventFormat> EventFormatOf(std::string_view content_type);

struct EventOptions {
  EventFormat format = EventFormat::kDetect;
  std::vector<std::string> labels;  // Keys and columns that are labels even where they hold numbers.
  int64_t now_ms = 0;               // The time of events that have none.

  // What a file may leave open. ingest/event_settings.h reads these from flags and URL parameters.
  absl::TimeZone timezone;  // Of times that name none.
  std::optional<int64_t> first_time_ms;
  std::optional<int64_t> interval_ms;
  DateOrder date_order = DateOrder::kUnknown;
  std::optional<DecimalMark> decimal_mark;
  std::optional<uint32_t> gpu_count;  // Rows to a round, in a GPU log that does not name its GPUs.
  std::vector<std::string> columns;   // Of a GPU log without a header.
  // Names and values, added to every sample that has no label of that name.
  std::vector<std::pair<std::string, std::string>> constant_labels;
};

// Splits the "a,b" of `labels=` and `--labels`.
std::vector<std::string> ParseLabelList(std::string_view text);

// Both decode events by the rules of docs/ingest.md and write them to `destination` in batches of bounded size. They
// recognise gzip by its content. Bad events are counted in the report, and the rest are stored. Input that cannot be
// read at all, or only by guessing, throws kBadInput before anything is written. What the sink throws passes through.
// Thread-safe.

// Throws kLimitExceeded, and writes nothing, if the body decompresses to more than `decoded_bytes_max`.
Report DecodeEvents(std::string_view body, const EventOptions& options, Sink& destination,
                    uint64_t decoded_bytes_max = kDecodedBytesMaxDefault);

// Streams a file of any size in bounded memory. It may be a pipe, and "-" is standard input. Messages do not name the
// file, unless it cannot be opened or read. It takes Prometheus text and Parquet too. Unless it is a pipe, the time of
// its last change stands in for `options.now_ms`, so that a second import gives the same samples.
Report DecodeEventFile(const std::filesystem::path& path, const EventOptions& options, Sink& destination,
                       const InputFile::OnRead& on_read = nullptr);

}  // namespace kiln::ingest

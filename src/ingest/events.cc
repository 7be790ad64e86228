#include "ingest/events.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "ingest/arrow_ipc.h"
#include "ingest/byte_stream.h"
#include "ingest/constant_labels.h"
#include "ingest/csv_events.h"
#include "ingest/exposition_file.h"
#include "ingest/gpu_log.h"
#include "ingest/json_events.h"
#include "ingest/parquet_events.h"
#include "ingest/text.h"
#include "ingest/text_reader.h"

namespace kiln::ingest {
namespace {

constexpr size_t kSniffedBytes = 16 << 10;

void RefuseOtherFormats(const Input& input) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kMagics = {{
      {"PK\x03\x04", "a zip archive or an Excel workbook"},
      {"\xd0\xcf\x11\xe0", "an Excel workbook"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd"},
      {"\xfd\x37\x7a\x58\x5a", "compressed with xz"},
      {"BZh91AY", "compressed with bzip2"},
      {"\x1f\x8b", "gzipped twice"},
      {"PAR1\x15", "Parquet"},
      {"%PDF-", "a PDF"},
  }};
  std::array<char, 8> head = {};
  const std::string_view start(head.data(), input()->Read(head));
  for (const auto& [magic, what] : kMagics) {
    if (!start.starts_with(magic)) continue;
    throw Error(ErrorKind::kBadInput, fmt::format("the input is {}; Kiln reads JSON and CSV, plain or gzipped", what));
  }
}

// An object, or an array of them.
bool StartsJson(std::string_view text) {
  text = Trim(text);
  if (!Take(text, "[")) return text.starts_with('{');
  text = Trim(text);
  return text.empty() || text[0] == '{' || text[0] == ']';
}

// The second line may tell, where the first is damaged or a comment. A row of CSV may start with a {GUID}, though.
bool LooksLikeJson(std::string_view start) {
  if (StartsJson(start)) return true;
  start = Trim(start);
  const std::string_view later = start.substr(std::min(start.find('\n'), start.size()));
  const size_t inside = later.find_first_not_of("[{ \t\n");
  return StartsJson(later) && inside != std::string_view::npos && later[inside] == '"';
}

EventFormat ChooseFormat(const Input& input, EventFormat declared) {
  RefuseOtherFormats(input);
  if (declared == EventFormat::kJson) return declared;
  TextReader reader(input);
  while (!reader.Peek(1).empty() && Trim(reader.window()).empty()) reader.Consume(reader.window().size());
  const std::string_view start = reader.Peek(reader.window().size() + kSniffedBytes);
  if (LooksLikeJson(start)) {
    if (declared == EventFormat::kCsv) {
      throw Error(ErrorKind::kBadInput, "the input is JSON, but its content type says CSV");
    }
    return EventFormat::kJson;
  }
  if (start.substr(0, start.find('\n')).find('\0') != std::string_view::npos) {
    throw Error(ErrorKind::kBadInput, "the input is not text; Kiln reads JSON and CSV, plain or gzipped");
  }
  return EventFormat::kCsv;
}

Report Decode(const Input& input, const EventOptions& options, Sink& sink,
              std::optional<uint64_t> decoded_bytes_max = std::nullopt) {
  if (options.format == EventFormat::kArrow || IsArrowIpc(input)) {
    return DecodeArrow(input, options, sink, decoded_bytes_max);
  }
  if (ChooseFormat(input, options.format) == EventFormat::kJson) return DecodeJson(input, options, sink);
  if (const auto dialect = FindGpuLogDialect(input, options)) return DecodeGpuLog(input, *dialect, options, sink);
  return DecodeCsv(input, options, sink);
}

// Reads the data once just to check it, which keeps memory bounded and stores nothing from damaged or oversized data.
Input CheckedGunzip(Input compressed, uint64_t decoded_bytes_max) {
  Input input = Gunzipped(std::move(compressed));
  if (CountBytes(input, decoded_bytes_max) > decoded_bytes_max) FailDecodedLimit(decoded_bytes_max);
  return input;
}

}  // namespace

std::optional<EventFormat> EventFormatOf(std::string_view content_type) {
  const std::string_view type = Trim(content_type.substr(0, content_type.find(';')));
  if (IsOneOf(type, {"application/json", "application/x-ndjson", "application/ndjson", "application/jsonl",
                     "application/x-jsonl", "application/jsonlines", "application/x-jsonlines", "text/json"})) {
    return EventFormat::kJson;
  }
  if (IsOneOf(type, {"text/csv", "application/csv", "text/tab-separated-values"})) return EventFormat::kCsv;
  if (IsOneOf(type, {"application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"})) {
    return EventFormat::kArrow;
  }
  // Browsers on Windows call a .csv file application/vnd.ms-excel.
  if (IsOneOf(type, {"", "text/plain", "application/octet-stream", "application/x-www-form-urlencoded",
                     "application/gzip", "application/x-gzip", "application/vnd.ms-excel"})) {
    return EventFormat::kDetect;
  }
  return std::nullopt;
}

std::vector<std::string> ParseLabelList(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view name : absl::StrSplit(text, ',')) {
    if (!Trim(name).empty()) names.emplace_back(Trim(name));
  }
  return names;
}

Report DecodeEvents(std::string_view body, const EventOptions& options, Sink& destination, uint64_t decoded_bytes_max) {
  ConstantLabelSink sink(options.constant_labels, destination);
  const Input input = MemoryInput(body);
  if (IsGzip(input)) return Decode(CheckedGunzip(input, decoded_bytes_max), options, sink, decoded_bytes_max);
  if (body.size() > decoded_bytes_max) FailDecodedLimit(decoded_bytes_max);
  return Decode(input, options, sink, decoded_bytes_max);
}

Report DecodeEventFile(const std::filesystem::path& path, const EventOptions& options, Sink& destination,
                       const InputFile::OnRead& on_read) {
  ConstantLabelSink sink(options.constant_labels, destination);
  const InputFile file = InputFile::Open(path, on_read);
  EventOptions of_file = options;
  of_file.now_ms = file.modified_ms().value_or(options.now_ms);
  const bool is_gzip = IsGzip(file.input());
  const Input input = is_gzip ? CheckedGunzip(file.input(), UINT64_MAX) : file.input();
  if (IsParquet(input)) return DecodeParquet(is_gzip ? InputFile::CopyOf(*input(), on_read) : file, of_file, sink);
  if (!IsArrowIpc(input) && LooksLikeExposition(input)) {
    return DecodeExposition(input, options, file.modified_ms(), sink);
  }
  return Decode(input, of_file, sink);
}

}  // namespace kiln::ingest

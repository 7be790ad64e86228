#include "ingest/report.h"

#include <fmt/format.h>

namespace kiln::ingest {
namespace {

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

void Report::Reject(uint64_t line, std::string_view reason, uint64_t count) {
  if (rejected_events == 0) {
    first_bad_line = line;
    first_bad_reason = reason;
  }
  rejected_events += count;
}

std::string Report::Summary() const {
  std::string text = fmt::format("stored {} ({})", Counted(events, "event"), Counted(samples, "sample"));
  if (skipped_histograms > 0) text += ", skipped " + Counted(skipped_histograms, "native histogram");
  if (ok()) return text;
  text += fmt::format(" and rejected {}; ", rejected_events);
  if (first_bad_line > 0) text += fmt::format("line {}: ", first_bad_line);
  return text + first_bad_reason;
}

}  // namespace kiln::ingest

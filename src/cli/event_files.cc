#include "cli/event_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/env.h"
#include "base/error.h"
#include "cli/terminal.h"
#include "ingest/events.h"

namespace kiln::cli {

void CheckReadable(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    if (path == "-") continue;
    const int error = access(path.c_str(), R_OK) != 0 ? errno : std::filesystem::is_directory(path) ? EISDIR : 0;
    if (error == 0) continue;
    throw Error(ErrorKind::kBadInput, fmt::format("cannot read {}: {}", path, std::generic_category().message(error)));
  }
}

FileTotals ReadEventFiles(std::span<const std::string> paths, const std::vector<std::string>& labels, Sink& sink) {
  FileTotals totals;
  for (const std::string& path : paths) {
    const auto say = [&](std::string_view what) {
      PrintMessage(fmt::format("{}: {}", path == "-" ? "standard input" : path, what));
    };
    try {
      const ingest::Report report =
          ingest::DecodeEventFile(path, {.labels = labels, .now_ms = Env::System().NowMs()}, sink);
      for (const std::string& note : report.notes) say(note);
      if (!report.ok()) say(report.Summary());
      totals.events += report.events;
      totals.samples += report.samples;
      totals.rejected_events += report.rejected_events;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      say(error.what());
      ++totals.unread_files;
    }
  }
  return totals;
}

}  // namespace kiln::cli

#include "cli/event_files.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/env.h"
#include "base/error.h"
#include "cli/progress_bar.h"
#include "cli/terminal.h"
#include "ingest/event_settings.h"

namespace kiln::cli {
namespace {

// Empty if it can be opened.
std::string FaultOfPath(const std::string& path) {
  if (path == "-") return {};
  const int error = ::access(path.c_str(), R_OK) != 0 ? errno : std::filesystem::is_directory(path) ? EISDIR : 0;
  return error == 0 ? "" : fmt::format("cannot read {}: {}", path, std::generic_category().message(error));
}

// Most formats are read once to check them, and again to load them.
void DrawFileProgress(ProgressBar& bar, std::string_view name, uint64_t offset, uint64_t size, const Tally& tally) {
  const auto done = static_cast<double>(offset);
  const auto all = static_cast<double>(size);
  if (size == 0) return bar.Draw(std::nullopt, fmt::format("receiving {}: {}B", name, WithPrefix(done)));
  bar.Draw(done / all,
           fmt::format("of {}B, {}: {}", WithPrefix(all), tally.samples() == 0 ? "checking" : tally.Pace(), name));
}

// The flag's values arrive joined with commas, which a label's value may hold too.
std::vector<std::string> SplitAssignments(std::string_view text) {
  std::vector<std::string> assignments;
  for (const std::string_view part : absl::StrSplit(text, ',')) {
    if (assignments.empty() || part.find('=') != std::string_view::npos) {
      assignments.emplace_back(part);
    } else {
      assignments.back().append(",").append(part);
    }
  }
  return assignments;
}

}  // namespace

std::vector<Flag> FileFlags() {
  std::vector<Flag> flags = {{"labels", "A,B", "Columns and keys that are labels even where they hold numbers"}};
  for (const ingest::EventSetting& setting : ingest::kEventSettings) {
    flags.push_back({.name = std::string(setting.name),
                     .value_name = std::string(setting.placeholder),
                     .help = std::string(setting.help),
                     .is_list = setting.repeats});
  }
  return flags;
}

ingest::EventOptions EventOptionsOf(const Arguments& arguments) try {
  ingest::EventOptions options = {.labels = arguments.List("labels"), .now_ms = Env::System().NowMs()};
  const auto values_of = [&](std::string_view flag) -> std::vector<std::string> {
    const std::optional<std::string> text = arguments.Text(flag);
    if (!text) return {};
    const bool repeats = std::ranges::find(ingest::kEventSettings, flag, &ingest::EventSetting::name)->repeats;
    return repeats ? SplitAssignments(*text) : std::vector{*text};
  };
  ingest::ReadEventSettings(values_of, options);
  return options;
} catch (const Error& error) {
  throw UsageError(error.what());
}

void ImportTotals::Add(std::string_view name, const ingest::Report& report, const Tally& written) {
  tally.Add(written);
  events += report.events;
  rejected_events += report.rejected_events;
  std::string line =
      fmt::format("{}: {}, {} of {}", name, report.format, Plural(written.samples(), "sample"), written.Extent());
  if (report.skipped_histograms > 0) {
    line +=
        fmt::format("; skipped {}, which Kiln does not store", Plural(report.skipped_histograms, "native histogram"));
  }
  if (!report.ok()) {
    line += fmt::format("; rejected {}, the first{}: {}", Plural(report.rejected_events, "event"),
                        report.first_bad_line > 0 ? fmt::format(" at line {}", report.first_bad_line) : "",
                        report.first_bad_reason);
  }
  sources.push_back(std::move(line));
}

void CheckAnyReadable(std::span<const std::string> paths) {
  if (std::ranges::any_of(paths, [](const std::string& path) { return FaultOfPath(path).empty(); })) return;
  throw Error(ErrorKind::kBadInput, FaultOfPath(paths.front()));
}

ImportTotals ReadEventFiles(std::span<const std::string> paths, const ingest::EventOptions& options, Sink& sink) {
  ImportTotals totals;
  ProgressBar bar;
  for (const std::string& path : paths) {
    const std::string name = path == "-" ? "standard input" : path;
    const std::string shown =
        paths.size() == 1 ? name : fmt::format("{}/{} {}", &path - paths.data() + 1, paths.size(), name);
    const auto say = [&](std::string_view what) {
      bar.Erase();
      PrintMessage(fmt::format("{}: {}", name, what));
    };
    TallyingSink tallied(sink);
    try {
      const ingest::Report report =
          ingest::DecodeEventFile(path, options, tallied, [&](uint64_t offset, uint64_t size) {
            if (bar.due()) DrawFileProgress(bar, shown, offset, size, tallied.tally());
          });
      for (const std::string& note : report.notes) say(note);
      if (!report.ok()) say(report.Summary());
      totals.Add(name, report, tallied.tally());
    } catch (const Error& error) {
      if (tallied.has_failed()) throw;
      say(error.what());
      ++totals.unread_files;
      totals.tally.Add(tallied.tally());
      const uint64_t samples = tallied.tally().samples();
      totals.sources.push_back(fmt::format("{}: not read{}: {}", name,
                                           samples == 0 ? "" : " past " + Plural(samples, "sample"), error.what()));
    }
  }
  return totals;
}

}  // namespace kiln::cli

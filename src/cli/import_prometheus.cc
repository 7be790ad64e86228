#include "cli/import_prometheus.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/env.h"
#include "cli/answer_format.h"
#include "cli/terminal.h"
#include "promql/engine.h"

namespace kiln::cli {
namespace {

// The values of a repeated flag arrive joined with commas, which selectors have inside their braces too.
std::vector<std::string_view> SplitSelectors(std::string_view text) {
  std::vector<std::string_view> selectors;
  size_t begin = 0;
  char quote = 0;
  bool is_in_braces = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0) {
      if (c == '\\' && quote != '`') ++i;
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'' || c == '`') {
      quote = c;
    } else if (c == '{' || c == '}') {
      is_in_braces = c == '{';
    } else if (c == ',' && !is_in_braces) {
      selectors.push_back(text.substr(begin, i - begin));
      begin = i + 1;
    }
  }
  selectors.push_back(text.substr(begin));
  return selectors;
}

std::vector<migrate::Selector> MatchesOf(const Arguments& arguments) {
  std::vector<migrate::Selector> selectors;
  const std::optional<std::string> text = arguments.Text("match");
  if (!text) return selectors;
  for (const std::string_view selector : SplitSelectors(*text)) {
    try {
      selectors.push_back(promql::ParseSelector(selector));
    } catch (const Error& error) {
      throw UsageError("--match: " + PointAtError(error.what(), selector));
    }
  }
  return selectors;
}

// A bad value is not repeated, as it may hold a secret.
net::Url SourceUrlOf(const Arguments& arguments) {
  std::string text = *arguments.Text("from-prometheus");
  if (text.find("://") == std::string::npos) text.insert(0, "http://");
  std::optional<net::Url> url = net::Url::Parse(text);
  if (!url || !url->IsHttp() || text.find_first_of("?#") != std::string::npos) {
    throw UsageError("--from-prometheus takes a server's URL, such as http://127.0.0.1:9090");
  }
  // As it stands in another tool's configuration.
  if (const size_t api = url->path.rfind("/api/v1"); api != std::string::npos) url->path.resize(api);
  return *url;
}

net::HttpOptions SourceHttpOptionsOf(const Arguments& arguments, const net::Url& url) {
  net::HttpOptions http = {.proxy = {.from_environment = true}};
  // Read once, so that a pipe serves too.
  const auto secret_of = [&](std::string_view flag) {
    return net::Secret{.text = net::Secret{.file = *arguments.Text(flag)}.Read()};
  };
  if (arguments.Text("bearer-token-file")) http.authorization = {.credentials = secret_of("bearer-token-file")};
  if (arguments.Text("password-file")) {
    if (url.user.empty()) throw UsageError("--password-file needs a user in the URL, as in https://me@prometheus:9090");
    http.basic_auth = {.username = {url.user}, .password = secret_of("password-file")};
  }
  return http;
}

}  // namespace

std::vector<Flag> PrometheusFlags() {
  return {
      {"from-prometheus", "URL", "Copies the history of a Prometheus, or of a server with its API, in place of files"},
      {.name = "match", .value_name = "SELECTOR", .help = "The series to copy; by default all", .is_list = true},
      {"start", "TIME", "By default its oldest sample"},
      {"end", "TIME", "By default its newest sample"},
      {"from-api", "auto|query", "auto takes remote read, which keeps stale markers, if the server has it", "auto"},
      {"password-file", "FILE", "The password of the user in the URL of --from-prometheus", "", {"bearer-token-file"}},
      {"bearer-token-file", "FILE", "A token for --from-prometheus"},
  };
}

PrometheusImport::PrometheusImport(const Arguments& arguments) : copy_(OptionsOf(arguments)) {}

migrate::CopyOptions PrometheusImport::OptionsOf(const Arguments& arguments) {
  const int64_t now_ms = Env::System().NowMs();
  migrate::CopyOptions options = {.connection = {.url = SourceUrlOf(arguments)}, .selectors = MatchesOf(arguments)};
  options.times = {arguments.Time("start", now_ms).value_or(options.times.min_ms),
                   arguments.Time("end", now_ms).value_or(options.times.max_ms)};
  if (options.times.empty()) throw UsageError("--end is before --start");
  options.tries_remote_read = arguments.Choice("from-api", {"auto", "query"}) != "query";
  options.connection.http = SourceHttpOptionsOf(arguments, options.connection.url);
  options.connection.pause = [this](std::string_view cause, int64_t pause_ms) {
    bar_.Erase();
    PrintMessage(fmt::format("{}; trying again in {}", cause, FormatDuration(pause_ms)));
    if (signals_.Wait(pause_ms)) throw Error(ErrorKind::kCanceled, "stopped");
  };
  name_ = options.connection.url.Text();
  expected_end_ms_ = std::min(options.times.max_ms, now_ms);
  return options;
}

ImportTotals PrometheusImport::Run(Sink& sink) {
  for (const std::string& note : copy_.report().notes) PrintMessage(note);
  TallyingSink tallied(sink);
  try {
    while (!copy_.done()) {
      if (signals_.requested()) throw Error(ErrorKind::kCanceled, "stopped");
      copy_.Advance(tallied);
      const TimeRange times = tallied.tally().times();
      if (!bar_.due() || times.empty()) continue;
      const int64_t end_ms = std::max(expected_end_ms_, times.max_ms + 1);
      bar_.Draw(Seconds(times.max_ms - times.min_ms) / Seconds(end_ms - times.min_ms),
                fmt::format("at {}, {}", FormatRfc3339(FloorDiv(times.max_ms, kSecondMs) * kSecondMs),
                            tallied.tally().Pace()));
    }
  } catch (const Error& error) {
    bar_.Erase();
    if (tallied.has_failed()) throw;
    failure_ = error.what();
  }
  bar_.Erase();
  if (failure_.empty() && tallied.tally().samples() == 0) PrintMessage(name_ + " has no such samples");
  ImportTotals totals;
  totals.Add(name_, copy_.report(), tallied.tally());
  return totals;
}

std::string PrometheusImport::HowToResume() const {
  if (copy_.report().samples == 0) return "to try again, run the same command";
  return fmt::format("all before {0} is stored; to resume, run the command with --start {0}",
                     FormatRfc3339(copy_.next_ms()));
}

}  // namespace kiln::cli

#include "bench/child_server.h"

#include <fmt/format.h>

#include <cstdlib>
#include <ctime>
#include <thread>
#include <utility>

#include "base/error.h"

namespace kiln::bench {
namespace {

constexpr double kPatienceSeconds = 60;

std::vector<std::string> Joined(std::vector<std::string> first, const std::vector<std::string>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

std::string RequireSuccess(server::HttpClient::Reply reply, std::string_view what) {
  if (reply.status / 100 == 2) return std::move(reply.body);
  throw Error(ErrorKind::kUnavailable, fmt::format("{} was answered with {}: {}", what, reply.status, reply.body));
}

std::string AskServer(server::HttpClient& client, const promql::Query& query) {
  const std::string end = FormatRfc3339(query.end_ms);
  if (!query.step_ms) {
    return RequireSuccess(client.Get("/api/v1/query", {{"query", query.text}, {"time", end}}), query.text);
  }
  const server::Fields fields = {{"query", query.text},
                                 {"start", FormatRfc3339(query.start_ms)},
                                 {"end", end},
                                 {"step", FormatDuration(*query.step_ms)}};
  return RequireSuccess(client.Get("/api/v1/query_range", fields), query.text);
}

ChildServer ChildServer::Kiln(const Options& options, std::string_view device, const std::filesystem::path& folder,
                              const std::vector<std::string>& flags) {
  std::vector<std::string> arguments = {options.kiln_program, "serve", "--device", std::string(device)};
  if (options.threads != 0) arguments.push_back(fmt::format("--threads={}", options.threads));
  return {Joined(std::move(arguments), flags), "--data=", "--listen=", folder};
}

std::unique_ptr<ChildServer> ChildServer::NewKiln(const Options& options, std::string_view device,
                                                  const std::filesystem::path& folder,
                                                  const std::vector<std::string>& flags) {
  // NOLINTNEXTLINE(modernize-make-unique): that would move it.
  return std::unique_ptr<ChildServer>(new ChildServer(Kiln(options, device, folder, flags)));
}

ChildServer ChildServer::VictoriaMetrics(const Options& options) {
  return {
      {options.peer_program, "-search.disableCache", "-retentionPeriod=50y"}, "-storageDataPath=", "-httpListenAddr="};
}

ChildServer::ChildServer(std::vector<std::string> arguments, const std::string& data_flag,
                         const std::string& listen_flag, const std::filesystem::path& folder)
    : folder_(folder.empty() ? directory_.path() : folder),
      process_(Joined(std::move(arguments),
                      {data_flag + folder_.string(), fmt::format("{}127.0.0.1:{}", listen_flag, port_)})),
      client_(url()) {
  for (const Stopwatch waited; !Ready(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (!process_.Running() || waited.Seconds() > kPatienceSeconds) {
      throw Error(ErrorKind::kUnavailable, "the server did not start; it said: " + process_.Errors());
    }
  }
}

bool ChildServer::Ready() {
  try {
    return client_.Get("/-/ready").status == 200;
  } catch (const Error&) {  // It is not listening yet.
    return false;
  }
}

std::string ChildServer::url() const { return fmt::format("http://127.0.0.1:{}", port_); }

uint64_t ChildServer::OwnMetric(std::string_view name) {
  const std::string page = RequireSuccess(client_.Get("/metrics"), "/metrics");
  const size_t line = page.find(fmt::format("\n{} ", name));
  if (line == std::string::npos) throw Error(ErrorKind::kInternal, fmt::format("/metrics lacks {}", name));
  return static_cast<uint64_t>(std::strtod(&page[line + name.size() + 2], nullptr));
}

double ChildServer::CpuSeconds() const {
  clockid_t clock = 0;
  timespec used = {};
  if (clock_getcpuclockid(process_.pid(), &clock) != 0 || clock_gettime(clock, &used) != 0) {
    throw Error(ErrorKind::kUnavailable, "cannot read the server's CPU time");
  }
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

void ChildServer::AwaitQuiet() const {
  for (const Stopwatch waited; waited.Seconds() < kPatienceSeconds;) {
    const double before = CpuSeconds();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    if (CpuSeconds() - before < 0.02) return;
  }
}

void ChildServer::Stop(int signal) {
  process_.Signal(signal);
  process_.Wait();
}

}  // namespace kiln::bench

#include "harness.h"

#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/time.h"
#include "cli/answer.h"
#include "model/sample.h"

namespace kiln::end_to_end {

Words KilnCommand(Words arguments) {
  arguments.insert(arguments.begin(), KILN_PROGRAM);
  return arguments;
}

Outcome RunKiln(const Words& arguments, const ChildProcess::Options& options) {
  ChildProcess process(KilnCommand(arguments), options);
  const int status = process.Wait();
  return {status, process.Output(), process.Errors()};
}

Server::Server() : arguments_{"serve", "--data", folder()} { Start(); }

Server::Server(Words arguments, ChildProcess::Options options, Words launcher)
    : launcher_(std::move(launcher)), arguments_(std::move(arguments)), options_(std::move(options)) {
  Start();
}

void Server::Start() {
  Words words = KilnCommand(arguments_);
  words.insert(words.begin(), launcher_.begin(), launcher_.end());
  words.insert(words.end(), {"--listen", address_});
  // Most tests know every series that their server holds.
  for (const std::string flag : {"--self-metrics-interval", "--doctor-interval"}) {
    if (arguments_.front() != "agent" && std::ranges::count(words, flag) == 0) words.insert(words.end(), {flag, "0"});
  }
  process_.emplace(words, options_);
  const auto listens = [this] {
    return RE2::PartialMatch(process_->Errors(), R"(listening on (https?://)(\S+)\n)", &scheme_, &address_);
  };
  Eventually([&] { return listens() || !process_->Running(); });
  if (!listens()) throw Error(ErrorKind::kInternal, "kiln did not start: " + process_->Errors());
  client_.emplace(url());
}

void Server::CrashAndRestart(const std::function<void()>& meanwhile) {
  const int status = Stop(SIGKILL);
  meanwhile();
  if (status != 128 + SIGKILL) throw Error(ErrorKind::kInternal, "kiln had ended by itself: " + process_->Errors());
  Start();
}

int Server::Stop(int signal) {
  process_->Signal(signal);
  return process_->Wait();
}

SeriesBits Query(server::HttpClient& client, const std::string& query, int64_t time_ms) {
  const server::Response reply = client.Get("/api/v1/query", {{"query", query}, {"time", FormatRfc3339(time_ms)}});
  if (reply.status != 200) throw Error(ErrorKind::kExecution, reply.body);
  SeriesBits result;
  for (const cli::Answer::Series& series : cli::ReadAnswer(reply.body).series) {
    for (const auto& [point_ms, value] : series.points) {
      const bool is_new = result[series.labels].emplace(point_ms, BitsOf(std::strtod(value.c_str(), nullptr))).second;
      if (!is_new) throw Error(ErrorKind::kInternal, "a sample came back twice: " + reply.body);
    }
  }
  return result;
}

std::string ReadFile(const std::filesystem::path& path) { return std::string(Env::System().Map(path)->bytes()); }

std::string WriteFile(const std::filesystem::path& path, std::string_view text) {
  Env::System().Create(path)->Append(text);
  return path;
}

}  // namespace kiln::end_to_end

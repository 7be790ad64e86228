#include "test_cluster.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/time.h"
#include "cli/answer.h"

namespace kiln::end_to_end {

namespace {

// Each question costs every node some work.
bool EventuallyAtLeisure(const std::function<bool()>& condition) {
  bool is_first = true;
  return Eventually([&] {
    if (!std::exchange(is_first, false)) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return condition();
  });
}

}  // namespace

TestCluster::~TestCluster() {
  if (!testing::Test::HasFailure() && std::uncaught_exceptions() == 0) return;
  fmt::print("{}", earlier_logs_);
  for (auto& [id, node] : nodes_) fmt::print("The log of {}:\n{}", id, node.process().Errors());
}

Words TestCluster::CommandOf(const std::string& id) const {
  Words words = {"serve",         "--data",   FolderOf(id), "--node-id",    id, "--threads", "2", "--replica-set",
                 id.substr(0, 1), "--device", "cpu",        "--partitions", "1"};
  words.insert(words.end(), flags_.begin(), flags_.end());
  return words;
}

Server& TestCluster::Start(const std::string& id, const Words& more_flags) {
  Words words = CommandOf(id);
  words.insert(words.end(), more_flags.begin(), more_flags.end());
  return nodes_.try_emplace(id, std::move(words)).first->second;
}

int TestCluster::Stop(const std::string& id, int signal) {
  const int status = nodes_.at(id).Stop(signal);
  earlier_logs_ += fmt::format("An earlier log of {}:\n{}", id, nodes_.at(id).process().Errors());
  nodes_.erase(id);
  return status;
}

Words TestCluster::ids() const {
  Words ids;
  for (const auto& [id, node] : nodes_) ids.push_back(id);
  return ids;
}

server::Response TestCluster::Get(const std::string& id, std::string_view path, const server::Fields& parameters) {
  return server::HttpClient(nodes_.at(id).url(), client_).Get(path, parameters);
}

void TestCluster::AwaitSettled(const std::string& frozen) {
  for (const std::string& id : ids()) {
    if (id == frozen) continue;
    std::string status;
    const bool is_settled = EventuallyAtLeisure([&] {
      const server::Response ready = Get(id, "/-/ready");
      status = ready.status == 200 ? Get(id, "/api/v1/status/cluster").body : ready.body;
      return absl::StrContains(status, R"("settled":true)");
    });
    if (!is_settled) throw Error(ErrorKind::kInternal, fmt::format("{} did not settle: {}", id, status));
  }
}

void Await(std::string_view what, const std::function<bool()>& condition) {
  if (!EventuallyAtLeisure(condition)) throw Error(ErrorKind::kInternal, fmt::format("waited in vain for {}", what));
}

double OnlyValue(const server::Response& reply) {
  if (reply.status != 200) throw Error(ErrorKind::kUnavailable, reply.body);
  const cli::Answer answer = cli::ReadAnswer(reply.body);
  if (answer.series.size() > 1) throw Error(ErrorKind::kInternal, "expected one series: " + reply.body);
  return answer.series.empty() ? 0 : std::strtod(answer.series[0].points.at(0).value.c_str(), nullptr);
}

void BeginStep(std::string_view name) {
  fmt::print("{} {}\n", FormatRfc3339(Env::System().NowMs()), name);
  std::fflush(stdout);
}

}  // namespace kiln::end_to_end

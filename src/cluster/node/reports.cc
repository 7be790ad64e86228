#include "cluster/node/reports.h"

#include <fmt/format.h>

#include <future>

#include "cluster/node/member.h"

namespace kiln::cluster {
namespace {

constexpr int64_t kReportTimeoutMs = 3 * kSecondMs;
constexpr std::chrono::milliseconds kReportPollInterval(10);

}  // namespace

void Reports::Offer(const std::string& topic, std::function<std::string()> make) {
  const std::lock_guard lock(mutex_);
  makers_[topic] = std::move(make);
}

std::string Reports::Own(std::string_view topic) {
  const std::lock_guard lock(mutex_);
  const auto maker = makers_.find(topic);
  return maker != makers_.end() && maker->second ? maker->second() : "";
}

std::vector<Reports::Reply> Reports::AskAll(std::string_view topic, const Interrupt& interrupt) {
  std::vector<Reply> replies;
  std::map<size_t, std::future<net::Reply>> awaited;  // By place in `replies`.
  for (NodeStatus& announced : membership_.Nodes()) {
    Reply& reply = replies.emplace_back(Reply{std::move(announced)});
    if (reply.node.facts.id == node_) {
      reply.report = Own(topic);
    } else if (reply.node.state == NodeStatus::State::kAlive) {
      const auto promise = std::make_shared<std::promise<net::Reply>>();
      awaited[replies.size() - 1] = promise->get_future();
      loop_.Start({.url = reply.node.facts.url + std::string(kReportRoute),
                   .options = http_,
                   .body = std::string(topic),
                   .timeout_ms = kReportTimeoutMs},
                  [promise](net::Reply answer) { promise->set_value(std::move(answer)); });
    }
  }
  for (auto& [place, future] : awaited) {
    while (future.wait_for(kReportPollInterval) != std::future_status::ready) interrupt.Check();
    net::Reply answer = future.get();
    Reply& reply = replies[place];
    if (answer.error.empty() && answer.status == 200) {
      reply.report = std::move(answer.body);
    } else {
      reply.error = answer.error.empty() ? fmt::format("it answered {}", answer.status) : answer.error;
    }
  }
  return replies;
}

}  // namespace kiln::cluster

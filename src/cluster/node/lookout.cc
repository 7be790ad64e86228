#include "cluster/node/lookout.h"

#include <fmt/format.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/log.h"

namespace kiln::cluster {
namespace {

constexpr std::string_view kGuardedKey = "GUARDED";
constexpr std::chrono::seconds kLookoutInterval(2);
constexpr uint64_t kFirstComparingTurn = 5;
constexpr uint64_t kTurnsBetweenComparisons = 30;  // Each asks every node.

}  // namespace

void RequireUnguarded(objects::ObjectStore& shared) {
  if (!shared.SizeOf(kGuardedKey)) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("the cluster has tokens, and this node has none; give it their file with --tokens. To run "
                          "all nodes without tokens, stop them and remove {}",
                          shared.NameOf(kGuardedKey)));
}

Lookout::Lookout(objects::ObjectStore& shared, std::function<bool()> has_tokens, FindDisagreements find_disagreements)
    : shared_(shared), has_tokens_(std::move(has_tokens)), find_disagreements_(std::move(find_disagreements)) {
  LookForTokens();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Lookout::LookForTokens() {
  if (has_tokens_()) {
    shared_.CreateIfAbsent(kGuardedKey, "Every node of this cluster needs tokens.\n");
    is_guarded_ = true;
  } else if (shared_.SizeOf(kGuardedKey)) {
    is_guarded_ = true;
    LogError("the cluster has got tokens, so this node refuses all clients until it has their file too");
  }
}

void Lookout::Run(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  RareWarning failure;
  for (uint64_t turn = 1; !stopped.wait_for(lock, stop, kLookoutInterval, [&] { return stop.stop_requested(); });
       ++turn) {
    try {
      if (!is_guarded_) LookForTokens();
      if (turn % kTurnsBetweenComparisons != kFirstComparingTurn) continue;
      const std::vector<std::string> found = find_disagreements_({0, [stop] { return stop.stop_requested(); }});
      disagreements_ = found.size();
      for (const std::string& disagreement : found) LogWarning(disagreement);
    } catch (const std::exception& error) {
      if (!stop.stop_requested())
        failure.Log(fmt::format("cannot compare this node with the others: {}", error.what()));
    }
  }
}

}  // namespace kiln::cluster

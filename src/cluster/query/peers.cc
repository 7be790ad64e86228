#include "cluster/query/peers.h"

#include <fmt/format.h>

#include <absl/cleanup/cleanup.h>

#include <future>

#include "cluster/query/wire.h"

namespace kiln::cluster {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRenewalInterval(250);
constexpr milliseconds kInterruptInterval(10);
constexpr milliseconds kShortestSuspicion(3000);
constexpr milliseconds kLongestSuspicion(60'000);

std::mt19937_64 UnpredictableGenerator() {
  std::random_device device;
  std::seed_seq seed = {device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

}  // namespace

Peers::Peers(const FederationOptions& options)
    : options_(options),
      ids_(UnpredictableGenerator()),
      renewer_([this](const std::stop_token& stop) { KeepRenewing(stop); }) {}

net::Request Peers::RequestTo(const std::string& url, std::string body, int64_t timeout_ms) {
  ++requests_;
  sent_bytes_ += body.size();
  return {.url = url + std::string(kPeerRoute),
          .options = options_.http,
          .headers = {{"Content-Type", "application/octet-stream"}},
          .body = std::move(body),
          .timeout_ms = timeout_ms,
          .reply_bytes_max = UINT64_MAX,  // The owner keeps to the query's budget.
          .accept_gzip = false};
}

uint64_t Peers::Lease(const std::string& url) {
  const std::lock_guard lock(mutex_);
  return *peers_[url].sessions.insert(ids_()).first;
}

void Peers::Release(const std::string& url, uint64_t session) {
  {
    const std::lock_guard lock(mutex_);
    peers_[url].sessions.erase(session);
  }
  loop_.Start(RequestTo(url, wire::Request(wire::Verb::kClose, session).Take(), options_.owner_wait_ms),
              [](const net::Reply& /*reply*/) {});
}

std::string Peers::Call(const std::string& url, std::string body, int64_t patience_ms, const Interrupt& interrupt) {
  const auto promise = std::make_shared<std::promise<net::Reply>>();
  std::future<net::Reply> future = promise->get_future();
  const Clock::time_point started = Clock::now();
  const net::HttpLoop::Ticket ticket = loop_.Start(
      RequestTo(url, std::move(body), 0), [promise](net::Reply reply) { promise->set_value(std::move(reply)); });
  absl::Cleanup cancel = [&] { loop_.Cancel(ticket); };
  while (future.wait_for(kInterruptInterval) != std::future_status::ready) {
    interrupt.Check();
    const std::lock_guard lock(mutex_);
    if (Clock::now() - std::max(started, peers_[url].heard) > milliseconds(patience_ms)) {
      throw Error(ErrorKind::kUnavailable, "it has been silent for " + FormatDuration(patience_ms));
    }
  }
  std::move(cancel).Cancel();

  net::Reply reply = future.get();
  received_bytes_ += reply.body.size();
  if (!reply.error.empty()) throw Error(ErrorKind::kUnavailable, reply.error);
  constexpr size_t kShownBytesMax = 300;
  if (reply.status == 200) return std::move(reply.body);
  throw Error(ErrorKind::kUnavailable,
              fmt::format("it answered {}: {}", reply.status, reply.body.substr(0, kShownBytesMax)));
}

void Peers::Suspect(const std::string& url) {
  ++failovers_;
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_[url];
  peer.suspected = Clock::now();
  peer.cleared = peer.suspected + kLongestSuspicion;
}

bool Peers::IsSuspect(const std::string& url) const {
  const std::lock_guard lock(mutex_);
  const auto found = peers_.find(url);
  return found != peers_.end() && Clock::now() < found->second.cleared;
}

void Peers::KeepRenewing(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<std::pair<std::string, std::vector<uint64_t>>> due;
    {
      std::unique_lock lock(mutex_);
      stopped_.wait_for(lock, stop, kRenewalInterval, [] { return false; });
      std::erase_if(peers_, [now = Clock::now()](const auto& entry) {
        return entry.second.sessions.empty() && entry.second.cleared <= now && !entry.second.is_being_asked;
      });
      for (auto& [url, peer] : peers_) {
        if (!std::exchange(peer.is_being_asked, true))
          due.emplace_back(url, std::vector(peer.sessions.begin(), peer.sessions.end()));
      }
    }
    for (const auto& [url, sessions] : due) {
      wire::Writer request = wire::Request(wire::Verb::kRenew, 0);
      request.Put(sessions);
      loop_.Start(RequestTo(url, request.Take(), options_.owner_wait_ms), [this, url](const net::Reply& reply) {
        NoteRenewal(url, reply.error.empty() && reply.status == 200);
      });
    }
  }
}

void Peers::NoteRenewal(const std::string& url, bool is_answered) {
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_[url];
  peer.is_being_asked = false;
  if (!is_answered) return;
  peer.heard = Clock::now();
  peer.cleared = std::min(peer.cleared, peer.suspected + kShortestSuspicion);
}

FederationCounts Peers::counts() const { return {requests_, sent_bytes_, received_bytes_, failovers_, partial_reads_}; }

}  // namespace kiln::cluster

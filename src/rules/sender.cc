#include "rules/sender.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "net/url.h"
#include "promql/text.h"

namespace kiln::rules {
namespace {

constexpr size_t kReplyBytesShown = 200;

// Any other refusal would be repeated.
bool IsWorthRetrying(const net::Reply& reply) {
  return !reply.error.empty() || reply.status >= 500 || reply.status == 408 || reply.status == 429;
}

std::string FailureOf(const net::Reply& reply) {
  if (!reply.error.empty()) return reply.error;
  if (reply.status / 100 == 2) return "";
  return fmt::format("it answered {}: {}", reply.status, promql::Quoted(reply.body.substr(0, kReplyBytesShown)));
}

}  // namespace

Sender::Sender(net::HttpLoop& loop, std::string url, const SenderOptions& options, std::atomic<uint64_t>& dropped)
    : loop_(loop),
      url_(std::move(url)),
      options_(options),
      dropped_(dropped),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

Sender::~Sender() {
  thread_.request_stop();
  thread_.join();
  CountDrops(queue_.size(), "delivery to it has ended");
}

void Sender::SetRequest(net::Request request) {
  const std::lock_guard lock(mutex_);
  request_ = std::move(request);
  request_.url = url_;
}

void Sender::Add(std::vector<Item> items) {
  const std::lock_guard lock(mutex_);
  size_t drops = 0;
  for (Item& item : items) {
    if (const auto earlier = arrivals_.find(item.subject); earlier != arrivals_.end()) {
      Erase(queue_.find(earlier->second));
    }
    const Item& added = queue_[next_arrival_] = std::move(item);
    arrivals_.emplace(added.subject, next_arrival_++);
    queued_bytes_ += added.subject.size() + added.json.size();
    for (; queue_.size() > options_.queued_alerts_max || queued_bytes_ > options_.queued_bytes_max; ++drops) {
      Erase(queue_.begin());
    }
  }
  CountDrops(drops, "its queue is full");
  changed_.notify_all();
}

Sender::Counts Sender::counts() const {
  const std::lock_guard lock(mutex_);
  return {counts_.sent, counts_.errors, queue_.size()};
}

void Sender::BeginDrain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  changed_.notify_all();
}

void Sender::AwaitDrain(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return queue_.empty() || gave_up_; });
}

void Sender::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  int64_t backoff_ms = 0;
  while (!gave_up_ && changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const bool is_last_try = draining_;
    const std::string failure = PostBatch(lock, stop);
    if (stop.stop_requested()) return;
    if (failure.empty() != (backoff_ms == 0)) {
      const std::string name = "Alertmanager " + net::HidePassword(url_);
      if (failure.empty()) LogInfo(name + " answers again");
      if (!failure.empty()) LogWarning(fmt::format("cannot send alerts to {}, and will retry: {}", name, failure));
    }
    backoff_ms = failure.empty() ? 0 : std::clamp(2 * backoff_ms, options_.backoff_ms_min, options_.backoff_ms_max);
    gave_up_ = is_last_try && !failure.empty();
    changed_.notify_all();
    if (backoff_ms > 0) changed_.wait_for(lock, stop, std::chrono::milliseconds(backoff_ms), [&] { return draining_; });
  }
}

std::string Sender::PostBatch(std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
  net::Request request = request_;
  std::string& body = request.body.emplace();
  size_t count = 0;
  uint64_t last_arrival = 0;
  for (auto item = queue_.begin(); item != queue_.end() && count < options_.batch_alerts_max; ++item, ++count) {
    body.append(count == 0 ? "[" : ",").append(item->second.json);
    last_arrival = item->first;
  }
  body += ']';

  lock.unlock();
  const net::Reply reply = loop_.Fetch(std::move(request), stop);
  lock.lock();

  std::string failure = FailureOf(reply);
  (failure.empty() ? counts_.sent : counts_.errors) += count;
  if (IsWorthRetrying(reply)) return failure;
  size_t erased = 0;
  for (; !queue_.empty() && queue_.begin()->first <= last_arrival; ++erased) Erase(queue_.begin());
  if (!failure.empty()) CountDrops(erased, failure);
  return "";
}

void Sender::Erase(Queue::iterator item) {
  queued_bytes_ -= item->second.subject.size() + item->second.json.size();
  arrivals_.erase(item->second.subject);
  queue_.erase(item);
}

void Sender::CountDrops(size_t count, std::string_view why) {
  if (count == 0) return;
  dropped_ += count;
  LogWarning(fmt::format("dropped {} alerts for Alertmanager {}: {}", count, net::HidePassword(url_), why));
}

}  // namespace kiln::rules

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "config/config.h"
#include "model/metadata.h"
#include "net/http_loop.h"
#include "scrape/duty.h"
#include "scrape/endpoint.h"
#include "scrape/gathering_writer.h"
#include "scrape/series_cache.h"

namespace kiln::scrape {

// An endpoint of a job, and how its scrapes go. Thread-safe.
class Target {
 public:
  // Of the last scrape that reached the sink.
  struct Status {
    std::optional<int64_t> time_ms;
    double seconds = 0;
    std::string error;
    std::shared_ptr<const FamilyMetadata> metadata;
  };

  Target(std::shared_ptr<const config::ScrapeConfig> job, Endpoint endpoint)
      : job_(std::move(job)), endpoint_(std::move(endpoint)) {}

  const Endpoint& endpoint() const { return endpoint_; }
  Status status() const;

  // Its scrapes fail with `error`, and ask nothing, until it is given an empty one.
  void Refuse(std::string error);
  // It starts no more scrapes, and its series are ended once a successor has had an interval to take them over.
  void Leave() { is_leaving_ = true; }

 private:
  friend class Scraper;

  std::string refusal() const;
  void Publish(Status status);

  const std::shared_ptr<const config::ScrapeConfig> job_;
  const Endpoint endpoint_;
  const Schedule schedule_{endpoint_};
  std::atomic<bool> is_leaving_ = false;

  // A target waits for its time, for its answer or for a worker, so one thread at a time uses these.
  SeriesCache cache_{*job_, endpoint_.labels};
  int64_t last_time_ms_ = 0;
  std::optional<int64_t> term_;  // Of its last scrape; empty while it is another node's.
  bool is_ending_ = false;
  bool has_warned_of_times_ = false;
  std::shared_ptr<const FamilyMetadata> recorded_metadata_;
  int64_t recorded_at_ms_ = 0;

  mutable std::mutex mutex_;
  Status status_;
  std::string refusal_;
};

// Scrapes targets on their schedules. One thread starts the requests, one carries them, a few read the answers and one
// writes, so nothing waits for a slow target. Each target has one scrape under way at most, which bounds the queues.
// Thread-safe.
class Scraper {
 public:
  // Borrows `sink` and `metadata`.
  Scraper(Sink& sink, MetadataStore& metadata, std::string user_agent, TermOfTarget term_of = {});
  // Abandons the requests under way. Stores the answers that have come, and ends the series of targets that are
  // leaving.
  ~Scraper();

  void Add(std::shared_ptr<Target> target);
  // Empty if the target is another node's.
  std::optional<int64_t> TermOf(const Target& target) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    std::shared_ptr<Target> target;
    std::optional<net::Reply> reply;  // Without one, the task is to end the target's series.
    double seconds = 0;
    bool has_moved = false;  // To another node. The target stays, in case it comes back.
  };

  void KeepTime(const std::stop_token& stop);
  void Await(std::shared_ptr<Target> target, int64_t delay_ms);
  void AwaitNextScrape(std::shared_ptr<Target> target);
  void Start(const std::shared_ptr<Target>& target);
  void Enqueue(Task task);
  void Work(const std::stop_token& stop);
  void Store(const Task& task, SeriesCache::Scrape& scrape);
  void RecordMetadata(Target& target);
  void End(Target& target);

  MetadataStore& metadata_;
  const std::string user_agent_;
  const TermOfTarget term_of_;
  GatheringWriter writer_;

  std::mutex timers_mutex_;
  std::condition_variable_any timers_changed_;
  std::multimap<Clock::time_point, std::shared_ptr<Target>> timers_;

  std::mutex tasks_mutex_;
  std::condition_variable_any has_tasks_;
  std::deque<Task> tasks_;

  std::atomic<bool> is_stopping_ = false;
  std::vector<std::jthread> workers_;
  std::optional<net::HttpLoop> http_{std::in_place};
  std::jthread timekeeper_;
};

}  // namespace kiln::scrape

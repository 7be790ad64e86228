#include "scrape/scraper.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "ingest/text.h"

namespace kiln::scrape {
namespace {

// The store forgets the metadata that nobody repeats.
constexpr int64_t kMetadataRepeatMs = 5 * kMinuteMs;

int64_t NowMs() { return Env::System().NowMs(); }

std::string Describe(const config::ScrapeConfig& job, const Endpoint& endpoint) {
  return fmt::format("target {} of job {}", ingest::Excerpt(config::ValueOf(endpoint.labels, "instance")),
                     ingest::Excerpt(job.job_name));
}

}  // namespace

Target::Status Target::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Target::Refuse(std::string error) {
  const std::lock_guard lock(mutex_);
  refusal_ = std::move(error);
}

std::string Target::refusal() const {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

void Target::Publish(Status status) {
  const std::lock_guard lock(mutex_);
  if (status.error.empty() != status_.error.empty()) {
    const std::string name = Describe(*job_, endpoint_);
    status.error.empty() ? LogInfo(name + " is up again")
                         : LogWarning(fmt::format("{} is down: {}", name, status.error));
  }
  status_ = std::move(status);
}

Scraper::Scraper(Sink& sink, MetadataStore& metadata, std::string user_agent, TermOfTarget term_of)
    : metadata_(metadata), user_agent_(std::move(user_agent)), term_of_(std::move(term_of)), writer_(sink) {
  for (size_t i = 0; i < std::clamp<size_t>(UsableCores() / 2, 2, 8); ++i) {
    workers_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
  timekeeper_ = std::jthread([this](const std::stop_token& stop) { KeepTime(stop); });
}

Scraper::~Scraper() {
  is_stopping_ = true;
  timekeeper_ = {};
  http_.reset();
  workers_.clear();
  for (const auto& [due, target] : timers_) {
    if (target->is_leaving_) End(*target);
  }
}

void Scraper::Add(std::shared_ptr<Target> target) {
  target->last_time_ms_ = NowMs();
  AwaitNextScrape(std::move(target));
}

std::optional<int64_t> Scraper::TermOf(const Target& target) const {
  return term_of_ ? term_of_(target.job_->job_name, target.endpoint_.url) : 0;
}

// Timers run on the steady clock, so a step of the wall clock delays no scrape by more than an interval.
void Scraper::AwaitNextScrape(std::shared_ptr<Target> target) {
  const int64_t delay_ms = target->schedule_.NextAfter(target->last_time_ms_) - NowMs();
  const int64_t interval_ms = target->endpoint_.interval_ms;
  Await(std::move(target), std::clamp<int64_t>(delay_ms, 0, interval_ms));
}

void Scraper::Await(std::shared_ptr<Target> target, int64_t delay_ms) {
  constexpr int64_t kDelayMsMax = 100 * 365 * kDayMs;  // The clock counts nanoseconds.
  const std::lock_guard lock(timers_mutex_);
  const auto timer =
      timers_.emplace(Clock::now() + std::chrono::milliseconds(std::min(delay_ms, kDelayMsMax)), std::move(target));
  if (timer == timers_.begin()) timers_changed_.notify_one();
}

void Scraper::KeepTime(const std::stop_token& stop) {
  std::unique_lock lock(timers_mutex_);
  while (timers_changed_.wait(lock, stop, [&] { return !timers_.empty(); }) && !stop.stop_requested()) {
    if (const Clock::time_point due = timers_.begin()->first; Clock::now() < due) {
      timers_changed_.wait_until(lock, stop, due, [&] { return timers_.begin()->first < due; });
      continue;
    }
    const std::shared_ptr<Target> target = std::move(timers_.extract(timers_.begin()).mapped());
    lock.unlock();
    if (!target->is_leaving_) {
      Start(target);
    } else if (std::exchange(target->is_ending_, true)) {
      Enqueue({.target = target});
    } else {
      Await(target, target->endpoint_.interval_ms * 11 / 10);
    }
    lock.lock();
  }
}

void Scraper::Start(const std::shared_ptr<Target>& target) {
  target->last_time_ms_ = target->schedule_.TimestampAt(NowMs());
  const bool was_ours = std::exchange(target->term_, TermOf(*target)).has_value();
  if (!target->term_) return was_ours ? Enqueue({.target = target, .has_moved = true}) : AwaitNextScrape(target);
  try {
    if (const std::string refusal = target->refusal(); !refusal.empty())
      throw Error(ErrorKind::kLimitExceeded, refusal);
    net::Request request = RequestFor(*target->job_, target->endpoint_);
    request.options = {target->job_, &target->job_->http};
    request.headers.emplace_back("User-Agent", user_agent_);
    http_->Start(std::move(request), [this, target, stopwatch = Stopwatch()](net::Reply reply) {
      // A request that the shutdown cuts short says nothing of the target.
      if (is_stopping_ && !reply.error.empty()) return Await(target, 0);
      Enqueue({target, std::move(reply), stopwatch.Seconds()});
    });
  } catch (const std::exception& error) {
    Enqueue({target, net::Reply{.error = error.what()}});
  }
}

void Scraper::Enqueue(Task task) {
  const std::lock_guard lock(tasks_mutex_);
  tasks_.push_back(std::move(task));
  has_tasks_.notify_one();
}

void Scraper::Work(const std::stop_token& stop) {
  SeriesCache::Scrape scrape;
  while (true) {
    std::unique_lock lock(tasks_mutex_);
    if (!has_tasks_.wait(lock, stop, [&] { return !tasks_.empty(); })) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    try {
      task.reply ? Store(task, scrape) : End(*task.target);
    } catch (const std::exception& error) {
      task.target->Publish({.time_ms = task.target->last_time_ms_, .error = error.what()});
    }
    if (task.reply || task.has_moved) AwaitNextScrape(std::move(task.target));
  }
}

void Scraper::Store(const Task& task, SeriesCache::Scrape& scrape) {
  Target& target = *task.target;
  // A node that was held up for that long may have given up on a target that is well.
  if (TermOf(target) != target.term_) return;
  const net::Reply& reply = *task.reply;
  scrape.Begin(target.last_time_ms_, task.seconds);
  try {
    if (!reply.error.empty()) {
      scrape.Fail(reply.error);
    } else if (reply.status != 200) {
      scrape.Fail(fmt::format("server returned HTTP status {}", reply.status));
    } else {
      target.cache_.Read(reply.body, FormatOf(*target.job_, reply.content_type), scrape);
    }
  } catch (const std::exception& error) {
    scrape.Fail(error.what());
  }
  if (scrape.samples_out_of_bounds() > 0 && !std::exchange(target.has_warned_of_times_, true)) {
    LogWarning(
        fmt::format("{} gives timestamps that are over 10 minutes ahead or out of range; such samples are left out",
                    Describe(*target.job_, target.endpoint_)));
  }
  RecordMetadata(target);
  Target::Status status{target.last_time_ms_, task.seconds, scrape.error(), target.cache_.metadata()};
  writer_.Add([&](Batch& batch, LiveSeries& live) { target.cache_.Commit(scrape, batch, live); },
              [target = task.target, status = std::move(status)](const std::string& error) mutable {
                if (!error.empty()) status.error = error;
                target->Publish(std::move(status));
              });
}

void Scraper::RecordMetadata(Target& target) {
  const std::shared_ptr<const FamilyMetadata>& families = target.cache_.metadata();
  if (families == target.recorded_metadata_ && target.last_time_ms_ < target.recorded_at_ms_ + kMetadataRepeatMs)
    return;
  for (const auto& [name, family] : *families) metadata_.Record(name, family.type, family.help, family.unit);
  target.recorded_metadata_ = families;
  target.recorded_at_ms_ = target.last_time_ms_;
}

// The markers stand where the next scrape would have been, but at a shutdown not in the future: the target may be back.
void Scraper::End(Target& target) {
  const int64_t time_ms =
      std::clamp(NowMs(), target.last_time_ms_ + 1, target.schedule_.NextAfter(target.last_time_ms_));
  Batch unwritten;  // The node that has the target now goes on with its series.
  const bool is_ours = target.term_ && TermOf(target) == target.term_;
  writer_.Add([&](Batch& batch, LiveSeries& live) { target.cache_.End(time_ms, is_ours ? batch : unwritten, live); },
              [](const std::string&) {});
}

}  // namespace kiln::scrape

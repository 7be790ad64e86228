#include "scrape/gathering_writer.h"

#include <chrono>

#include "base/log.h"
#include "model/partial_write.h"

namespace kiln::scrape {
namespace {

// Between the starts of two writes that are not full, so that a fast disk is not synced for every scrape.
constexpr auto kPause = std::chrono::milliseconds(10);

}  // namespace

void GatheringWriter::Add(const std::function<void(Batch&, LiveSeries&)>& append,
                          std::function<void(const std::string& error)> written) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return waiting_.batch.samples() < kWaitingSamplesMax; });
  try {
    append(waiting_.batch, live_);
  } catch (...) {
    waiting_.batch.DropOpenFields();
    throw;
  }
  waiting_.callbacks.push_back(std::move(written));
  waiting_.event_ends.push_back(waiting_.batch.events());
  if (waiting_.callbacks.size() == 1 || waiting_.batch.samples() >= kWaitingSamplesMax) has_work_.notify_one();
}

void GatheringWriter::Run(const std::stop_token& stop) {
  Load load;
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !waiting_.callbacks.empty(); })) {
    std::swap(load, waiting_);
    has_room_.notify_all();
    const auto next = std::chrono::steady_clock::now() + kPause;
    lock.unlock();
    Write(load);
    lock.lock();
    has_work_.wait_until(lock, stop, next, [&] { return waiting_.batch.samples() >= kWaitingSamplesMax; });
  }
}

void GatheringWriter::Write(Load& load) {
  std::string error;
  std::vector<std::string> refusals(load.callbacks.size());
  try {
    if (load.batch.samples() > 0) sink_.Write(load.batch);
  } catch (const PartialWrite& partial) {
    size_t scrape = 0;
    for (const PartialWrite::Loss& loss : partial.losses) {
      while (scrape + 1 < refusals.size() && load.event_ends[scrape] <= loss.event) ++scrape;
      if (refusals[scrape].empty()) refusals[scrape] = "some samples were not stored: " + partial.causes[loss.cause];
    }
  } catch (const std::exception& failure) {
    error = std::string("cannot store scraped samples: ") + failure.what();
  }
  if (error != last_error_) error.empty() ? LogInfo("scraped samples are being stored again") : LogError(error);
  last_error_ = error;
  for (size_t i = 0; i < refusals.size(); ++i) load.callbacks[i](error.empty() ? refusals[i] : error);
  load.batch.Clear();
  load.callbacks.clear();
  load.event_ends.clear();
}

}  // namespace kiln::scrape

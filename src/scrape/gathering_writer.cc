#include "scrape/gathering_writer.h"

#include <chrono>

#include "base/log.h"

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
  try {
    if (load.batch.samples() > 0) sink_.Write(load.batch);
  } catch (const std::exception& failure) {
    error = std::string("cannot store scraped samples: ") + failure.what();
  }
  if (error != last_error_) error.empty() ? LogInfo("scraped samples are being stored again") : LogError(error);
  last_error_ = error;
  for (const auto& written : load.callbacks) written(error);
  load.batch.Clear();
  load.callbacks.clear();
}

}  // namespace kiln::scrape

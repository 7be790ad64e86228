#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "model/batch.h"
#include "scrape/live_series.h"

namespace kiln::scrape {

// Gathers scrapes while the sink waits for the disk, and writes them as one batch, in order. Thread-safe.
class GatheringWriter {
 public:
  static constexpr size_t kWaitingSamplesMax = 1 << 19;

  // Borrows `sink`.
  explicit GatheringWriter(Sink& sink) : sink_(sink) {}
  // Writes what is left.
  ~GatheringWriter() = default;

  // Waits until there is room, and calls `append` with no other at work. `written` is called later on the writer's
  // thread, with the sink's error or an empty one. Where limits keep samples out, only their scrapes get an error.
  void Add(const std::function<void(Batch&, LiveSeries&)>& append,
           std::function<void(const std::string& error)> written);

 private:
  struct Load {
    Batch batch;
    std::vector<std::function<void(const std::string&)>> callbacks;
    std::vector<size_t> event_ends;  // Of each callback's scrape.
  };

  void Run(const std::stop_token& stop);
  void Write(Load& load);

  Sink& sink_;
  std::string last_error_;

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable has_room_;
  Load waiting_;
  LiveSeries live_;

  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace kiln::scrape

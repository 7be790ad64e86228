#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/event_files.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"
#include "migrate/copy.h"

namespace kiln::cli {

// --from-prometheus, and the flags that go with it.
std::vector<Flag> PrometheusFlags();

// `kiln import --from-prometheus`. Make it before any other thread, since it takes the signals to stop.
class PrometheusImport {
 public:
  // Throws if the flags are wrong, or the server does not answer.
  explicit PrometheusImport(const Arguments& arguments);

  // Copies until it is done, the server fails or a signal comes. A failure of `sink` is thrown.
  ImportTotals Run(Sink& sink);

  // Why Run stopped early; empty if it did not.
  const std::string& failure() const { return failure_; }
  // Holds once the sink has made its samples durable.
  std::string HowToResume() const;

 private:
  migrate::CopyOptions OptionsOf(const Arguments& arguments);

  StopSignals signals_;
  ProgressBar bar_;
  std::string name_;
  int64_t expected_end_ms_ = 0;
  migrate::Copy copy_;
  std::string failure_;
};

}  // namespace kiln::cli

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/env.h"
#include "base/time.h"
#include "compute/source.h"
#include "model/batch.h"
#include "promql/engine.h"
#include "rules/alerts.h"
#include "rules/sharing.h"

namespace kiln::rules {

// What holds for the life of the process. The pointers are borrowed.
struct Options {
  Env* env = &Env::System();
  compute::Source* source = nullptr;
  Sink* sink = nullptr;  // What it is given must be in `source` on return.
  std::filesystem::path state_directory;
  Sharing* sharing = nullptr;  // Set on a node of a cluster, which does not use that folder.
  // Called by the threads that evaluate, so it must not wait for the network.
  std::function<void(const std::vector<Notification>&)> notify;

  promql::Query query;  // Its look-back, memory, features and timeout hold for all queries of rules.
  std::string external_url;
  int64_t resend_delay_ms = kMinuteMs;
  int64_t outage_tolerance_ms = kHourMs;  // After a longer outage, alerts start anew.
  size_t threads = 4;                     // How many groups are evaluated at once.
};

// What a reload may change, besides the rules.
struct Settings {
  LabelSet external_labels;
  int64_t subquery_step_ms = kMinuteMs;
  int64_t scrape_interval_ms = 0;  // The longest. It tells how soon data is back after a restart.
};

}  // namespace kiln::rules

#pragma once

#include "config/config.h"

namespace kiln::scrape {

// Turns the labels that a target exposes into those that are stored: adds the target's own, and relabels. False if the
// series is dropped. Throws kBadInput if it has no name, and kLimitExceeded if it passes a limit of the job.
[[nodiscard]] bool FinishSampleLabels(const config::ScrapeConfig& job, const config::LabelSet& target_labels,
                                      config::LabelSet& labels);

}  // namespace kiln::scrape

#pragma once

#include <string>

#include "rules/notifier.h"
#include "rules/status.h"

namespace kiln::rules {

// For /metrics, under Prometheus's own names, so that the alerts which watch a Prometheus watch Kiln too.
std::string MetricsText(const Status& status, const Notifier::Counts& deliveries);

}  // namespace kiln::rules

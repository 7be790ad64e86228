#pragma once

#include <optional>

#include "compute/source.h"
#include "promql/engine.h"

namespace kiln::server {

// Evaluates a query on the CPU, but gives nothing once it turns out to select more than a few dozen series, or to take
// more than a moment. Such queries need not wait behind large ones. Throws as promql::Evaluate does.
std::optional<promql::Result> EvaluateIfLight(compute::Source& source, promql::Query query);

}  // namespace kiln::server

#pragma once

#include <string>

#include "model/batch.h"

namespace kiln::agent {

// `batch` in Prometheus's text format, without times. It has each series once, and names that need no quotes.
std::string ExpositionOf(const Batch& batch);

}  // namespace kiln::agent

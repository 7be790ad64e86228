#pragma once

#include <string>
#include <vector>

#include "model/sample.h"

namespace kiln::storage {

// Samples that are not stored yet and may still change. From the first to the last, a query sees them in place of
// what the series has stored.
struct OpenSeries {
  std::string metric;
  std::string label_key;
  Samples samples;  // At least one, ascending.
};

}  // namespace kiln::storage

#include "promql/place.h"

#include <fmt/format.h>

#include "base/error.h"

namespace kiln::promql {

void FailParse(Place place, std::string_view message) {
  throw Error(ErrorKind::kBadInput, fmt::format("{}:{}: parse error: {}", place.line, place.column, message));
}

void FailUnsupported(Place place, std::string_view what) {
  throw Error(ErrorKind::kBadInput, fmt::format("{}:{}: {} is not supported", place.line, place.column, what));
}

}  // namespace kiln::promql

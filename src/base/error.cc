#include "base/error.h"

#include <fmt/format.h>

namespace kiln {

void FailCheck(const char* condition, const char* file, int line) {
  throw Error(ErrorKind::kInternal, fmt::format("internal error: {} does not hold at {}:{}", condition, file, line));
}

}  // namespace kiln

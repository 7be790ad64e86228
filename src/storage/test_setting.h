#pragma once

#include <absl/strings/numbers.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/error.h"

namespace kiln {

// For tests: the number in an environment variable, such as KILN_SEED, or `usual`. Throws kBadInput if it holds
// anything else.
inline uint32_t Setting(const char* name, uint32_t usual) {
  const char* text = std::getenv(name);
  if (text != nullptr && !absl::SimpleAtoi(text, &usual)) {
    throw Error(ErrorKind::kBadInput, std::string(name) + " is not a number");
  }
  return usual;
}

}  // namespace kiln

#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>

#include "base/error.h"
#include "base/limits.h"
#include "model/matcher.h"

namespace kiln::promql {

// Holds selectors that come one by one, as a request's `match[]` do, to the limits that those of a query share.
class SelectorBudget {
 public:
  // Throws kBadInput.
  void Charge(std::span<const Matcher> selector) {
    if (const uint64_t max = LimitOf(Limit::kQuerySelectors); ++selectors_ > max) {
      throw Error(ErrorKind::kBadInput, fmt::format("there are too many selectors: the limit is {}; {}", max,
                                                    NoteRefusal(Limit::kQuerySelectors)));
    }
    for (const Matcher& matcher : selector) instructions_ += matcher.RegexInstructions();
    if (const uint64_t max = LimitOf(Limit::kQueryRegexSize); instructions_ > max) {
      throw Error(ErrorKind::kBadInput,
                  fmt::format("the selectors' regexes are too complex: the limit is {} compiled instructions; {}", max,
                              NoteRefusal(Limit::kQueryRegexSize)));
    }
  }

 private:
  uint64_t selectors_ = 0;
  uint64_t instructions_ = 0;
};

}  // namespace kiln::promql

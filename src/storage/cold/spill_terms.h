#pragma once

#include <functional>
#include <string>

namespace kiln::storage {

// What a cluster asks of one pass over the cold tier.
struct SpillTerms {
  std::string mark;  // Ends the name of each new file.
  // Without time, the remaining blocks wait for the next pass.
  std::function<bool()> has_time = [] { return true; };
  // Makes the pass throw kCanceled. Any thread may ask.
  std::function<bool()> is_abandoned = [] { return false; };
};

}  // namespace kiln::storage

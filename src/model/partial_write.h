#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace kiln {

// What a sink throws when limits have kept some samples of a batch out, and the rest is stored. Its kind is
// kUnavailable if writing the batch again, later, will store more of it, and else kLimitExceeded.
class PartialWrite : public Error {
 public:
  // An event that lost some of its samples, or all.
  struct Loss {
    uint32_t event = 0;  // Its position in the batch.
    uint32_t samples = 0;
    uint32_t cause = 0;  // A position in `causes`.
  };

  PartialWrite(ErrorKind kind, const std::string& message, std::vector<std::string> causes, std::vector<Loss> losses)
      : Error(kind, message), causes(std::move(causes)), losses(std::move(losses)) {}

  bool is_worth_retrying() const { return kind() == ErrorKind::kUnavailable; }

  std::vector<std::string> causes;  // One for each limit that was passed. The message has them all.
  std::vector<Loss> losses;         // By event, ascending.
};

}  // namespace kiln

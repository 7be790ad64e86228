#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::rules {

// What the nodes of a cluster have in common, so that one at a time evaluates each group. Thread-safe.
class Sharing {
 public:
  virtual ~Sharing() = default;

  // Set while the duty is this node's, and different after each loss of it. It does not wait.
  virtual std::optional<int64_t> TermOf(std::string_view duty) const = 0;

  // Replaces what any node saved for the duty, atomically and durably. Both throw kUnavailable.
  virtual void Save(std::string_view duty, std::string_view bytes) = 0;
  // Empty if nothing was saved.
  virtual std::string Load(std::string_view duty) = 0;
};

}  // namespace kiln::rules

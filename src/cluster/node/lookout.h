#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "base/interrupt.h"
#include "objects/object_store.h"

namespace kiln::cluster {

// Throws kBadInput if any node has ever said that it has tokens.
void RequireUnguarded(objects::ObjectStore& shared);

// Watches, on a thread of its own, for what a node's flags cannot tell it: that the cluster has got tokens, and that
// nodes disagree. Thread-safe.
class Lookout {
 public:
  using FindDisagreements = std::function<std::vector<std::string>(const Interrupt&)>;

  // Borrows `shared`. If the node has tokens, the shared store says so on return.
  Lookout(objects::ObjectStore& shared, std::function<bool()> has_tokens, FindDisagreements find_disagreements);

  bool is_guarded() const { return is_guarded_; }
  size_t disagreements() const { return disagreements_; }

 private:
  void LookForTokens();
  void Run(const std::stop_token& stop);

  objects::ObjectStore& shared_;
  const std::function<bool()> has_tokens_;
  const FindDisagreements find_disagreements_;
  std::atomic<bool> is_guarded_ = false;
  std::atomic<size_t> disagreements_ = 0;
  std::jthread thread_;
};

}  // namespace kiln::cluster

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::cluster {

struct Owner {
  std::string node;
  std::string replica_set;
  std::string url;    // Where other nodes reach it, without a path.
  int64_t epoch = 0;  // Higher for each later owner of the partition in its replica set.
};

// What the nodes have announced, as far as this one has read. It may be out of date. Its methods do not wait.
// Thread-safe.
class Roster {
 public:
  virtual ~Roster() = default;

  // By partition: the latest owner in each replica set that has one.
  virtual std::vector<std::vector<Owner>> Owners() const = 0;
  // Of every live window that any node has ever had, sorted: each partition holds a part of their bins.
  virtual std::vector<std::string> LiveRuleNames() const = 0;
};

}  // namespace kiln::cluster

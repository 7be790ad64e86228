#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "rules/group.h"
#include "rules/options.h"
#include "rules/rule_file.h"
#include "rules/state_folder.h"
#include "rules/status.h"

namespace kiln::rules {

// Evaluates each group at its times: one in each interval, at an offset that its hash gives. Thread-safe.
class Manager {
 public:
  explicit Manager(Options options);
  // Abandons the iterations in progress. It ends no series and resolves no alert: a restart leaves no gap.
  ~Manager();

  // A group that is as it was runs on. In the others, a rule takes over the state of an earlier one with its identity:
  // one of its own group, or else any that is left. The first groups take over the alerts that were saved.
  // The series of rules that are gone get stale markers.
  void Apply(std::vector<GroupDefinition> definitions, Settings settings);

  // Evaluates the groups whose time has come, on this thread. It is how a manager without threads is driven.
  void RunDue();

  Status status() const;

 private:
  struct Entry {
    std::shared_ptr<Group> group;
    int64_t due_ms = 0;
    bool running = false;
    bool retired = false;
  };
  using Entries = std::map<std::string, Entry>;  // By the group's key.

  // Stops the groups that are not among `definitions`, and takes those that are out of it.
  Entries Retire(std::vector<GroupDefinition>& definitions);
  // Runs one group if one is due. Else it gives the time until the next.
  int64_t RunNext(std::unique_lock<std::mutex>& lock);
  void Work();

  const Options options_;
  const StateFolder folder_;

  std::mutex apply_mutex_;
  bool restored_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable iteration_ended_;
  Entries entries_;
  std::shared_ptr<const Settings> settings_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace kiln::rules

#pragma once

#include <map>
#include <string>
#include <string_view>

#include "harness.h"

namespace kiln::end_to_end {

// Real `kiln serve` nodes, each with a folder of its own. A node's id starts with the letter of its replica set. If the
// test has failed when this ends, it prints their logs.
class TestCluster {
 public:
  // `flags` are those of every node, and `client` is how to reach one.
  explicit TestCluster(Words flags, net::HttpOptions client = {})
      : flags_(std::move(flags)), client_(std::move(client)) {}
  ~TestCluster();

  // `serve` and its flags, but for --listen.
  Words CommandOf(const std::string& id) const;
  std::string FolderOf(const std::string& id) const { return directory_.path() / id; }

  // On a new port, and its old folder.
  Server& Start(const std::string& id, const Words& more_flags = {});
  // Returns its exit status.
  int Stop(const std::string& id, int signal);
  Server& operator[](const std::string& id) { return nodes_.at(id); }
  // Of the running nodes.
  Words ids() const;

  server::Response Get(const std::string& id, std::string_view path, const server::Fields& parameters = {});
  // Until the running nodes, but for `frozen`, are ready, and say that they share the partitions. Throws if they don't.
  void AwaitSettled(const std::string& frozen = "");

 private:
  TemporaryDirectory directory_;
  const Words flags_;
  const net::HttpOptions client_;
  std::map<std::string, Server> nodes_;
  std::string earlier_logs_;
};

// Throws, naming `what`, unless `condition` comes to hold.
void Await(std::string_view what, const std::function<bool()>& condition);

// Of an instant query with one series at most; 0 for none. Throws unless it succeeded.
double OnlyValue(const server::Response& reply);

// For the log of a long test.
void BeginStep(std::string_view name);

}  // namespace kiln::end_to_end

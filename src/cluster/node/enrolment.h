#pragma once

#include <memory>
#include <optional>

#include "cluster/node/charter.h"
#include "cluster/node/node_folder.h"
#include "cluster/node/options.h"
#include "cluster/node/steward.h"

namespace kiln::cluster {

// Opens the shared store and the log, and joins the cluster, making sure that they, the data folder and the other nodes
// all belong together. Nothing is loaded or published before that.
class Enrolment {
 public:
  // Throws as Node's constructor does.
  Enrolment(NodeOptions options, const Interrupt& interrupt);

  // With the node's id.
  const NodeOptions& options() const { return options_; }
  const Charter& charter() const { return *charter_; }
  objects::ObjectStore& shared() { return *shared_; }
  Log& log() { return *log_; }
  Steward& steward() { return *steward_; }

 private:
  void BindStoreToLog(Membership& membership, const Interrupt& interrupt);

  NodeOptions options_;
  std::shared_ptr<objects::ObjectStore> shared_;
  std::optional<Charter> charter_;
  std::unique_ptr<Log> log_;
  std::optional<Steward> steward_;
};

}  // namespace kiln::cluster

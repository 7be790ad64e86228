#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/interrupt.h"
#include "model/history.h"
#include "objects/object_store.h"
#include "storage/options.h"
#include "storage/verify.h"

// Work on a cluster's shared store that needs no node.
namespace kiln::cluster {

// Writes the series of `history` that belong to `partition` to blocks, on all of `scratch.threads`, and publishes them
// as its first manifest, which suits any log from offset 0. It works under `scratch.directory`, and leaves nothing
// there; on the file system of a shared folder no byte is copied. Throws kBadInput if the partition has a manifest.
void SeedPartition(const History& history, uint32_t partition, uint32_t partitions,
                   const std::shared_ptr<objects::ObjectStore>& shared, const storage::Options& scratch);

// Copies each partition's newest manifest, and what it lists, to `snapshots/NAME`, and returns the name.
std::string SnapshotSharedStore(Env& env, objects::ObjectStore& shared, uint32_t partitions,
                                const Interrupt& interrupt);

// Checks every byte that the newest manifests list, changes nothing, and goes on past damage. Nodes may be running.
// Throws kBadInput if there is no manifest.
storage::Verification VerifySharedStore(objects::ObjectStore& shared, size_t threads);

// Gives up on entries that are gone: publishes the partition's data unchanged, as holding all of the log `log_id`
// before `offset`. Owners that are stuck go on from there.
void ResumePartition(objects::ObjectStore& shared, uint32_t partition, uint32_t partitions, std::string_view log_id,
                     int64_t offset);

}  // namespace kiln::cluster

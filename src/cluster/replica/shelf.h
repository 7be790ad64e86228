#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/interrupt.h"
#include "cluster/replica/shared_manifest.h"
#include "objects/object_store.h"

namespace kiln::cluster {

inline constexpr std::string_view kPartitionsFolder = "partitions";
inline constexpr std::string_view kSharedColdFolder = "cold";

// `partitions/0007`, in the shared store and in a node's data folder.
std::string FolderOfPartition(uint32_t partition);

// One partition's folder in the shared store, and its row of manifests. Not thread-safe.
//
// A manifest lists only objects that the one before it lists, or that bear its own mark. So what is marked up to n, and
// is not in manifest n, is in no later one either; removing it is safe at any time, whatever has happened meanwhile.
class Shelf {
 public:
  // Borrows `shared`. A `partitions` of 0 takes any number.
  Shelf(objects::ObjectStore& shared, uint32_t partition, uint32_t partitions);

  objects::ObjectStore& objects() { return *objects_; }
  // It must not outlive `shared`.
  std::shared_ptr<objects::ObjectStore> OpenColdStore() const;

  // Finds the newest manifest. Throws kCorrupt if that is damaged, is another partition's, or is older than the last.
  void Look();
  // As of the last look.
  const std::shared_ptr<const SharedManifest>& newest() const { return newest_; }
  // The one that would follow it, with all but its number as in that one.
  SharedManifest Draft() const;
  // Creates `next` unless its number is taken, and looks. True if it is the newest now.
  bool Publish(const SharedManifest& next);

  // Removes the manifests before `horizon`, which Look has found, and the objects that only they need. Returns how
  // many.
  uint64_t Collect(const SharedManifest& horizon, const Interrupt& interrupt);

 private:
  uint64_t NewestNumber();

  objects::ObjectStore& shared_;
  const uint32_t partition_;
  const uint32_t partitions_;
  const std::unique_ptr<objects::ObjectStore> objects_;
  std::shared_ptr<const SharedManifest> newest_;
};

}  // namespace kiln::cluster

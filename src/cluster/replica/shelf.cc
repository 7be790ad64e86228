#include "cluster/replica/shelf.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>

#include "objects/subfolder.h"
#include "storage/frame.h"

namespace kiln::cluster {
namespace {

constexpr std::string_view kManifestsFolder = "manifests";
constexpr std::string_view kManifestSuffix = ".manifest";

std::string ManifestKey(uint64_t number) {
  return fmt::format("{}/{}", kManifestsFolder, storage::NumberedName(number, kManifestSuffix));
}

std::string_view LastNameIn(std::string_view key) { return key.substr(key.rfind('/') + 1); }

// Of a manifest, or of the draft that a writer left in a folder.
std::optional<uint64_t> NumberOfManifestOrDraft(std::string_view key) {
  std::string_view name = LastNameIn(key);
  if (name.starts_with('.')) name = name.substr(1, name.find(kManifestSuffix) + kManifestSuffix.size() - 1);
  return storage::NumberOfName(name, kManifestSuffix);
}

}  // namespace

std::string FolderOfPartition(uint32_t partition) { return fmt::format("{}/{:04}", kPartitionsFolder, partition); }

Shelf::Shelf(objects::ObjectStore& shared, uint32_t partition, uint32_t partitions)
    : shared_(shared),
      partition_(partition),
      partitions_(partitions),
      objects_(objects::OpenSubfolder(shared, FolderOfPartition(partition))),
      newest_(std::make_shared<const SharedManifest>(SharedManifest{0, partition, partitions})) {}

std::shared_ptr<objects::ObjectStore> Shelf::OpenColdStore() const {
  return objects::OpenSubfolder(shared_, fmt::format("{}/{}", FolderOfPartition(partition_), kSharedColdFolder));
}

uint64_t Shelf::NewestNumber() {
  uint64_t newest = 0;
  for (const std::string& key : objects_->List(kManifestsFolder, 0)) {
    newest = std::max(newest, storage::NumberOfName(LastNameIn(key), kManifestSuffix).value_or(0));
  }
  return newest;
}

// A stale owner can create a number anew that has been collected, but only while a higher one exists. So a manifest is
// genuine if its number is still the highest after it has been read.
void Shelf::Look() {
  uint64_t number = NewestNumber();
  while (number > newest_->number) {
    const std::string key = ManifestKey(number);
    const std::optional<std::string> bytes = objects_->ReadWhole(key);
    if (const uint64_t read = std::exchange(number, NewestNumber()); read != number) continue;
    newest_ = storage::InFile(objects_->NameOf(key), [&] {
      if (!bytes) storage::FailDamaged("it is listed, but cannot be found");
      auto manifest = std::make_shared<const SharedManifest>(SharedManifest::Decode(*bytes));
      if (manifest->number != number || manifest->partition != partition_) {
        storage::FailDamaged(
            fmt::format("it was written as manifest {} of partition {}", manifest->number, manifest->partition));
      }
      if (partitions_ != 0 && manifest->partitions != partitions_) {
        throw Error(ErrorKind::kBadInput, fmt::format("it belongs to a cluster of {} partitions, and this one has {}",
                                                      manifest->partitions, partitions_));
      }
      return manifest;
    });
  }
  if (number == newest_->number) return;
  storage::FailDamaged(fmt::format("{} is missing, and no later manifest has taken its place",
                                   objects_->NameOf(ManifestKey(newest_->number))));
}

SharedManifest Shelf::Draft() const {
  SharedManifest next = *newest_;
  ++next.number;
  return next;
}

bool Shelf::Publish(const SharedManifest& next) {
  const std::string bytes = next.Encode();
  const bool is_created = objects_->CreateIfAbsent(ManifestKey(next.number), bytes);
  Look();
  return newest_->number == next.number && (is_created || newest_->Encode() == bytes);
}

uint64_t Shelf::Collect(const SharedManifest& horizon, const Interrupt& interrupt) {
  uint64_t removed = 0;
  const auto remove_where = [&](std::string_view folder, size_t depth, auto&& is_garbage) {
    for (const std::string& key : objects_->List(folder, depth)) {
      if (!is_garbage(key)) continue;
      interrupt.Check();
      objects_->Remove(key);
      ++removed;
    }
  };
  remove_where(kManifestsFolder, 0, [&](std::string_view key) {
    return NumberOfManifestOrDraft(key).value_or(UINT64_MAX) < horizon.number;
  });

  const std::vector<std::string_view> keys = horizon.Keys();
  const absl::flat_hash_set<std::string_view> needed(keys.begin(), keys.end());
  const auto is_unneeded = [&](std::string_view key) {
    return ManifestMarkedIn(key).value_or(UINT64_MAX) <= horizon.number && !needed.contains(key);
  };
  remove_where("blocks", 0, is_unneeded);
  remove_where("days", 0, is_unneeded);
  remove_where(kSharedColdFolder, 2, is_unneeded);
  return removed;
}

}  // namespace kiln::cluster

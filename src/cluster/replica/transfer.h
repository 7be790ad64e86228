#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>

#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "cluster/replica/shelf.h"

namespace kiln::cluster {

// Moves blocks and day lists between a node's folders and a shelf, and checks each on the way. In a shared folder on
// the same file system they are linked. One thread at a time may call it; the counts are for any.
class Transfer {
 public:
  // Borrows all but `interrupt`.
  Transfer(Env& env, Shelf& shelf, ThreadPool& pool, Interrupt interrupt)
      : env_(env), shelf_(shelf), pool_(pool), interrupt_(std::move(interrupt)) {}

  // Makes `next`, a draft that follows the shelf's newest manifest, describe the last cut of `store`, whose folder is
  // `folder`; and uploads what the shelf lacks. False if the store has cold files that `next` may not list.
  bool Upload(storage::ReplicaStore& store, const std::filesystem::path& folder, SharedManifest& next);

  // Brings the files of `manifest` into the folder of a running store, whose own are left alone.
  void FetchMissing(const SharedManifest& manifest, const std::filesystem::path& folder);
  // The same for a folder that nothing uses, where damaged files are replaced. It looks in `others` first.
  void FetchAll(const SharedManifest& manifest, const std::filesystem::path& folder,
                std::span<const std::filesystem::path> others);

  uint64_t uploaded_bytes() const { return uploaded_bytes_; }
  uint64_t downloaded_bytes() const { return downloaded_bytes_; }

 private:
  void Send(SharedFile& file, const std::filesystem::path& path, std::string_view bytes);
  void Download(const SharedFile& file, const std::filesystem::path& path);
  bool TryLink(const std::filesystem::path& from, const std::filesystem::path& to);
  bool IsSound(const SharedFile& file, const std::filesystem::path& path);

  Env& env_;
  Shelf& shelf_;
  ThreadPool& pool_;
  const Interrupt interrupt_;

  // What an earlier attempt at the same manifest has uploaded, by file number.
  uint64_t sent_for_manifest_ = 0;
  std::mutex sent_mutex_;
  absl::flat_hash_map<uint64_t, SharedFile> sent_;

  std::atomic<uint64_t> uploaded_bytes_ = 0;
  std::atomic<uint64_t> downloaded_bytes_ = 0;
};

// Where a file lies in a store's folder.
std::filesystem::path PathIn(const std::filesystem::path& folder, const SharedFile& file);
// Shows an object's bytes in order, a few megabytes at a time.
void ReadInPieces(objects::ObjectStore& objects, std::string_view key, uint64_t bytes, const Interrupt& interrupt,
                  const std::function<void(std::string_view)>& visit);
// Checks the checksums of the file at `path`. Throws kCorrupt.
void CheckSharedFile(Env& env, const SharedFile& file, const std::filesystem::path& path);

}  // namespace kiln::cluster

#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "cluster/replica/marker.h"
#include "cluster/replica/shared_manifest.h"
#include "cluster/replica/surroundings.h"

namespace kiln::cluster {

enum class Sender { kNobody, kThisOwner, kAnother };

struct Progress {
  int64_t offset = 0;  // The store shows every entry before this.
  int64_t end_offset = 0;

  // After the last marker that counted, whose sender is to publish. A deletion or a full head may have cut since.
  int64_t marked_offset = 0;
  Sender marker_sender = Sender::kNobody;
  int64_t cut_offset = 0;
  // Of the entries since the cut.
  std::optional<int64_t> uncut_since_ms;
  double uncut_pressure = 0;  // From 1 on they fill the head, or would take too long to replay.

  // The offset after the last flush record, and after the last one before a marker.
  int64_t flush_asked = 0;
  int64_t flush_at_marker = 0;
};

// A partition's store, opened from one manifest, with its place in the log. One thread at a time may advance or cut it;
// the rest is thread-safe.
class Copy {
 public:
  struct Origin {
    const SharedManifest& manifest;  // Its files are in the folder.
    CacheFolders::Claim folder;
    std::shared_ptr<objects::ObjectStore> cold_store;
    uint64_t sender = 0;     // In this owner's markers.
    int64_t end_offset = 0;  // Of the log, by now.
  };

  // Borrows `around`.
  Copy(Surroundings& around, const Origin& origin);

  // Applies the next entries, and says whether anything moved. If it throws, the copy is of no further use.
  bool Advance(int64_t wait_ms);
  // Unless nothing has come since the last cut. If it throws, the same.
  void CutHere();

  Progress progress() const;
  storage::ReplicaStore& store() { return store_; }
  const std::filesystem::path& folder() const { return *folder_; }
  const std::string& log_id() const { return log_id_; }
  // It has caught up once it is here.
  int64_t end_offset_at_load() const { return end_offset_at_load_; }

 private:
  void Apply(std::span<const LogEntry> entries);
  void Obey(const CutMarker& marker, int64_t offset_after);
  void NoteCut(int64_t offset);
  void Show();

  Surroundings& around_;
  const CacheFolders::Claim folder_;
  const std::string log_id_;
  const uint64_t sender_;
  const int64_t end_offset_at_load_;
  storage::ReplicaStore store_;

  // For the thread that advances.
  const std::unique_ptr<LogReader> reader_;
  Progress draft_;
  uint64_t uncut_bytes_ = 0;

  mutable std::mutex mutex_;
  Progress shown_;
};

}  // namespace kiln::cluster

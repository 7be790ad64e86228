#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "agent/pusher.h"
#include "cli/command.h"
#include "storage/store.h"

namespace kiln::cli {

// --url, --data, and what goes with them.
std::vector<Flag> ResultStoreFlags();

// Where a probe or a recorded run goes, if anywhere. For a server it goes through a spool, which a later ResultStore
// takes up. Thread-safe.
class ResultStore : public Sink {
 public:
  // Throws UsageError, or kUnavailable if the data folder cannot be had.
  explicit ResultStore(const Arguments& arguments);

  bool keeps() const { return store_ || pusher_; }
  // A failure is logged, and is not thrown.
  void Write(const Batch& batch) override;
  // After the last Write. Says what is not stored yet. False if something was lost.
  bool Finish();

 private:
  void OpenSpool();
  void SendOtherSpools();

  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<agent::Destination> destination_;
  std::filesystem::path spools_;  // Holds one for each of the runs that went on at once.
  std::filesystem::path own_spool_;
  uint64_t spool_bytes_ = 0;
  std::optional<agent::Spool> spool_;
  std::optional<agent::Pusher> pusher_;
  std::atomic<bool> has_lost_ = false;
  RareWarning loss_warning_;
};

}  // namespace kiln::cli

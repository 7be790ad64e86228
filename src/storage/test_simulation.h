#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>

#include "base/faulty_env.h"
#include "storage/test_ledger.h"
#include "storage/test_workload.h"

namespace kiln::storage {

enum class Action {
  kWaitADay,
  kWrite,
  kWriteShortLived,
  kWriteLate,
  kWriteDeleted,  // At times and in series of the last delete.
  kLoad,
  kDeleteSeries,
  kDeleteRange,
  kQuery,  // Unlike the checks, it meets faults.
  kHold,   // Opens a snapshot, which is first read when the next is opened or the store closes.
  kCheckpoint,
  kSettle,
  kFlush,
  kBackup,
  kRestore,  // Of the last backup. The run goes on in the new folder.
  kRestart,  // As after `kill -9`: what was not synced is still there, and still not synced.
  kChangePolicy,
  kCutPower,
};

// How often runs came to each state, by a few words for it.
using Reached = std::map<std::string, int>;

// For tests: drives a store on one thread, plants faults, and after each action holds it against a Ledger. The seed and
// the calls decide all that happens. What is wrong fails the test.
class Simulation {
 public:
  // Borrows `reached`.
  Simulation(uint64_t seed, Reached& reached);

  // They count from the next start.
  Options& options() { return options_; }
  Workload& workload() { return workload_; }

  // The file operations with these numbers, counted from now on, fail, until the store stops. Those of the checks
  // neither count nor fail.
  void Fail(uint64_t first, uint64_t count);
  bool has_failed() const { return faults_met_ > 0; }
  // Leaves out the checks until a fault is met, since a run without faults has made the same ones.
  void SkipChecksBeforeFault() { checks_ = false; }

  // Starts the store if need be, and goes on through planted faults, as a server does.
  void Do(Action action);
  // Stops the store and cuts the power, or not; a few times it does so again while the store recovers.
  void Crash();
  // Without faults: flushes, and checks every file.
  void Finish();

 private:
  struct Kept {
    std::filesystem::path folder;
    Ledger ledger;
  };

  void PassOperation(const std::filesystem::path& path, bool changes);
  void Perform(Action action);
  void Write(const std::vector<TestSample>& samples, bool loads);
  void Delete(bool whole_series);
  void Flush();
  void RestoreBackup();
  void Start();
  void Stop();

  template <typename Look>
  void WithoutFaults(Look&& look);
  void Check();
  void CheckSelection(const Contents& all);
  void ReleaseSnapshot();
  void NoteStates(const Contents& all);

  Reached& reached_;
  Workload workload_;
  Workload checker_;  // Apart, so that checks do not change what happens next.
  std::mt19937_64 power_;
  FaultyEnv env_;
  Options options_;
  Ledger ledger_;
  Contents deleted_;
  std::optional<Kept> backup_;
  int folders_ = 0;

  std::string doing_;
  bool checks_ = true;
  bool is_checking_ = false;
  uint64_t operations_ = 0;
  uint64_t first_failing_ = 0;
  uint64_t failing_ = 0;
  uint64_t faults_met_ = 0;
  uint64_t faults_before_start_ = 0;

  std::optional<Store> store_;
  std::unique_ptr<compute::Snapshot> held_;
  Contents held_contents_;
};

}  // namespace kiln::storage

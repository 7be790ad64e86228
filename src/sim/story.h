#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "model/sample.h"

// What happens to a fleet of H200s, and what of it is trouble. Levels follow recordings of a real card, and the faults
// range from plain to faint. Nothing here knows how the doctor judges.
namespace kiln::sim {

struct StoryOptions {
  size_t gpus = 64;
  TimeRange history = TimeRange::Empty();  // After it, every GPU goes on as it was at its end.
  uint64_t seed = 1;
  // The first hosts each have one plain fault, of one kind after another, and the rest have none. Probes then lie
  // within the history; otherwise they are daily, for a month.
  bool is_showcase = false;
};

// Mean levels. The default is an idle card with no context.
struct Load {
  float busy = 0;  // These four are shares of the time.
  float engine = 0;
  float tensor = 0;
  float dram = 0;
  float watts = 80;
  float pcie_sent = 1.1e6;  // These three are bytes a second.
  float pcie_received = 0.8e6;
  float nvlink = 0;
  float swing = 0.01;  // How far one reading strays, as a share of the level.
  bool is_bursty = false;
};

// One GPU, from `begin_ms` until its next state.
struct State {
  static constexpr uint32_t kNoJob = UINT32_MAX;

  int64_t begin_ms = -kTimeMsMax;
  double energy_mj = 0;  // The counter at `begin_ms`, or at the start of the history if that is later.
  uint32_t job = kNoJob;
  Load load;
  float used_mib = 0;
  float limit_watts = 700;
  float held_mhz = 0;    // The clock, if something other than the default power cap holds it down.
  uint16_t held_by = 0;  // The clock-event bits of that.
  uint16_t xid = 0;
  uint32_t pcie_replays = 0;
  uint32_t nvlink_errors = 0;
  uint16_t uncorrected_errors = 0;
  bool is_absent = false;
  bool is_frozen = false;   // The exporter repeats the readings that it had before.
  bool is_garbled = false;  // It gives a blank for the memory's temperature.
};

struct Job {
  std::string tenant;
  std::string name;
};

// The results of `kiln probe` on one card under one driver, as shares of what the model can do.
struct Probes {
  uint32_t gpu = 0;
  std::string_view driver;
  Samples speeds;
};

struct Trouble {
  std::string_view kind;  // As the doctor names it.
  std::vector<uint32_t> gpus;
  TimeRange times;  // Within the history, but for a regression. Some are too short to matter.
};

struct Story {
  std::vector<std::vector<State>> states;  // By GPU, ascending.
  std::vector<Job> jobs;
  std::vector<uint32_t> regions;  // By host, in kRegions.
  std::vector<Probes> probes;
  std::vector<Trouble> troubles;
};

// A showcase needs this many hosts for every kind.
inline constexpr size_t kShowcaseHosts = 21;
inline constexpr float kCardMib = 143'155;

Story MakeStory(const StoryOptions& options);

}  // namespace kiln::sim

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "doctor/finding.h"
#include "doctor/history.h"
#include "doctor/settings.h"

// What a GPU's counters say that it is doing.
namespace kiln::doctor {

// Means over some time. Any may be unknown.
struct Activity {
  double busy = kUnknown;
  double engine = kUnknown;
  double sm = kUnknown;
  double tensor = kUnknown;
  double pipes = kUnknown;  // The busiest of the plain arithmetic pipes.
  double dram = kUnknown;
  double video = kUnknown;
  double pcie_sent = kUnknown;
  double pcie_received = kUnknown;
  double nvlink = kUnknown;  // Both ways.
  double watts = kUnknown;
};

// What the verdicts must know of the card itself. Any may be unknown.
struct Ratings {
  double watts = kUnknown;
  double watts_seen = kUnknown;  // The most that it drew.
  double pcie_bytes = kUnknown;
};

// kIdle stands for both idle kinds, and kMemoryLeak is never given. Empty if it works well, or nothing can be said.
std::optional<Kind> Classify(const Activity& activity, const Ratings& ratings, const Thresholds& limits);
// The share of the time that the condition wastes.
double LostShare(Kind kind, const Activity& activity);
Evidence EvidenceOf(const Activity& activity);

// Gives the activity of any span of one GPU, in a time that does not depend on its length.
class ActivityMeter {
 public:
  explicit ActivityMeter(const Gpu& gpu);

  // `span` lies in the GPU's.
  Activity Over(Span span) const;

 private:
  struct Total {
    double sum = 0;
    double bins = 0;
  };
  struct Field {
    double Activity::* mean;
    std::vector<Total> before;  // For each bin of the GPU, and for its end.
  };

  uint32_t first_bin_;
  std::vector<Field> fields_;  // Those that are collected.
};

}  // namespace kiln::doctor

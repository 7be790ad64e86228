#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Which power cap and clock suit a card, by the rules of docs/power.md.
namespace kiln::power {

// What a card did for some seconds or minutes. Activities are from 0 to 1.
struct Stretch {
  std::optional<double> busy;
  std::optional<double> memory_busy;  // The time in which any byte moved.
  std::optional<double> dram;         // The share of the bandwidth.
  std::optional<double> tensor;
  std::optional<double> fp16;
  std::optional<double> fp32;
  std::optional<double> fp64;
  std::optional<double> watts;
  std::optional<double> peak_watts;
  std::optional<double> limit_watts;
  std::optional<double> mhz;
  std::optional<double> top_mhz;
};

// Where a field of Stretch comes from.
struct Input {
  std::string_view series;
  std::optional<double> Stretch::* field;
  double most;  // A larger value is a blank or a fault.
  double scale = 1;
  bool is_peak = false;  // The field is the largest of the samples, and not their mean.

  // Leaves the field as it is if `value` is impossible.
  void Set(Stretch& stretch, double value) const;
};
// Of two for one field, the later is the better.
std::span<const Input> Inputs();

struct History {
  int64_t stretch_ms = 0;
  std::vector<Stretch> stretches;
};

// What the card and its operator allow.
struct Bounds {
  double min_watts = 0;
  std::optional<double> max_watts;  // By default the highest limit in the history.
  double min_mhz = 0;
  double max_mhz = std::numeric_limits<double>::infinity();
  std::optional<double> top_mhz;     // The card's fastest; by default the highest in the history.
  std::vector<unsigned> clocks_mhz;  // Those that it has, ascending; empty if unknown.
};

// An empty one is to be as it was found.
struct Target {
  std::optional<unsigned> watts;
  std::optional<unsigned> mhz;

  friend bool operator==(const Target&, const Target&) = default;
};

enum class Verdict { kTooLittleHistory, kMemoryBound, kComputeBound, kMixed };
std::string_view NameOf(Verdict verdict);

struct Advice {
  Verdict verdict = Verdict::kTooLittleHistory;
  std::string reason;
  Target target;
  std::optional<double> saved_watts;  // An estimate, for the time in which the card is busy.
};

// Advises nothing unless the card was busy for `busy_ms_min` in all.
Advice Advise(const History& history, const Bounds& bounds, int64_t busy_ms_min);

}  // namespace kiln::power

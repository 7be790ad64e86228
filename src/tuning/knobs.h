#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What Kiln tunes, and what it can say of each choice. docs/tuning.md describes them.
namespace kiln::tuning {

enum class Knob : uint8_t { kCrossoverSeries, kLaunchWindows, kWriteWaitUs, kStreamBatchBytes };
inline constexpr size_t kKnobs = 4;

struct Bounds {
  uint64_t min = 0;
  uint64_t max = 0;
};

struct KnobFacts {
  std::string_view name;
  uint64_t usual;  // Where tuning starts, and where a pin without a value holds it.
  Bounds tuned;
  Bounds pinned;
};

// For kLaunchWindows: as many as the size of each scan suggests.
inline constexpr uint64_t kWindowsBySize = 0;

inline constexpr std::array<KnobFacts, kKnobs> kKnobFacts = {{
    {"crossover_series", 32, {8, 65'536}, {0, UINT32_MAX}},
    {"launch_windows", kWindowsBySize, {1, 18}, {0, 18}},
    {"write_wait_us", 0, {0, 2000}, {0, 100'000}},
    {"stream_batch_bytes", 2 << 20, {256 << 10, 8 << 20}, {1, 16 << 20}},
}};
constexpr const KnobFacts& FactsOf(Knob knob) { return kKnobFacts[static_cast<size_t>(knob)]; }

// By Knob. One that is empty tunes itself.
using Pins = std::array<std::optional<uint64_t>, kKnobs>;

// Holds every knob at its usual value.
Pins UsualPins();
// Each item is `all`, a knob's name, or `name=value`, which wins over the others. Throws kBadInput.
Pins ParsePins(std::span<const std::string> items);

// The value at which a knob is held, if it is. Thread-safe.
class Pin {
 public:
  void Set(std::optional<uint64_t> value) { value_ = value.value_or(kNone); }
  std::optional<uint64_t> value() const {
    const uint64_t value = value_;
    return value == kNone ? std::nullopt : std::optional(value);
  }

 private:
  static constexpr uint64_t kNone = UINT64_MAX;
  std::atomic<uint64_t> value_ = kNone;
};

struct Measurement {
  std::string setting;
  double seconds = 0;  // Lately, for a query, a scan, a write or a byte.
  uint64_t runs = 0;
};

// What is known of one kind of work.
struct Evidence {
  uint64_t series = 0;  // Of a query or a scan.
  uint64_t steps = 0;
  std::string chosen;
  std::vector<Measurement> measured;
};

struct Choice {
  Knob knob;
  uint64_t value = 0;
  bool is_pinned = false;
  uint64_t runs = 0;        // Measured so far.
  uint64_t trial_runs = 0;  // Those of them that had another setting than the best known.
  uint64_t changes = 0;
  std::vector<Evidence> evidence;  // Of the latest kinds of work, the latest first.
};

}  // namespace kiln::tuning

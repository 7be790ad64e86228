#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// What the metrics of GPU exporters measure, whichever exporter names them. Thread-safe.
namespace kiln::catalogue {

enum class Measure : uint8_t {
  // Shares of time, from 0 to 1.
  kUtilization,  // A kernel or a copy runs.
  kEngine,       // A kernel runs.
  kSm,           // The mean multiprocessor has a warp.
  kTensor,
  kFp64,
  kFp32,
  kFp16,
  kDram,
  kMemoryBusy,  // Coarser than kDram, and about 1.3 times as large.
  kEncoder,
  kDecoder,
  // Shares of time for which the clocks are held down.
  kCapped,
  kHeatSlowdown,
  kHardwareSlowdown,
  // Bytes a second.
  kPcieSent,
  kPcieReceived,
  kNvlinkSent,
  kNvlinkBoth,
  // Watts, joules, degrees Celsius, MHz and MiB.
  kPower,
  kPowerLimit,
  kDefaultPowerLimit,
  kEnergy,
  kTemperature,
  kMemoryTemperature,
  kClock,
  kMemoryUsed,
  kMemoryFree,
  kMemoryTotal,
  // Counts and states.
  kUncorrectedErrors,  // Since the driver was loaded.
  kUncorrectedErrorsEver,
  kCorrectedErrors,
  kRemappedRows,  // For uncorrected errors; retired pages on older cards.
  kRemapPending,
  kRemapFailed,
  kPcieReplays,
  kNvlinkFlitErrors,
  kNvlinkDataErrors,
  kNvlinkReplays,
  kNvlinkRecoveries,
  kLinkWidth,
  kLinkWidthMax,
  kLinkGeneration,
  kLinkGenerationMax,
  kReachable,
  kHealthy,
  kXid,
  kXidCount,
  kIdentity,  // Only its labels tell something.
};
inline constexpr size_t kMeasures = static_cast<size_t>(Measure::kIdentity) + 1;

// How the samples of a stretch of time become one value.
enum class Summary : uint8_t {
  kMean,
  kBits,       // The share of samples that have one of `bits`.
  kLevel,      // The largest.
  kRise,       // How much the counter rose.
  kTimeShare,  // The same for a counter of seconds, as a share of the time.
  kCodes,      // The different values.
};

// What the values of a GPU's MIG instances or partitions make together.
enum class OverSlices : uint8_t { kSame, kSum, kWeightedMean };

// One metric that tells of a measure.
struct Metric {
  std::string name;
  Measure measure;
  Summary summary;
  double scale = 1;  // From the metric's unit to the measure's.
  // In the metric's unit. What lies outside is one of DCGM's blanks, or garbage.
  double valid_min = 0;
  double valid_max = 0;
  uint32_t bits = 0;
};
// Those of one measure stand together, dcgm-exporter's first and then the better before the worse. A metric may tell of
// several measures.
std::span<const Metric> Metrics();

// dcgm-exporter's name, where it has one.
std::string_view FieldOf(Measure measure);
OverSlices OverSlicesOf(Measure measure);

}  // namespace kiln::catalogue

#include "agent/fields.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "agent/gpm.h"
#include "base/time.h"
#include "catalogue/signals.h"

namespace kiln::agent {
namespace {

constexpr int64_t kEveryInterval = 0;
constexpr int64_t kOftenMs = kSecondMs;
constexpr int64_t kSeldomMs = 5 * kSecondMs;
constexpr int64_t kRarelyMs = 30 * kSecondMs;

constexpr double kVital = 16;
constexpr double kTelling = 4;
constexpr double kMinor = 1;

constexpr double kMilli = 1000;

// The calls of one field on one device.
class Reading {
 public:
  Reading(const gpu::Nvml& library, nvmlDevice_t handle, Values& values)
      : nvml(library), device(handle), values_(values) {}

  // Whether a call succeeded.
  bool Succeeds(nvmlReturn_t status) {
    if (status != NVML_SUCCESS && (failure_ == NVML_ERROR_NOT_SUPPORTED || status == NVML_ERROR_GPU_IS_LOST)) {
      failure_ = status;
    }
    return status == NVML_SUCCESS;
  }

  // All bits set is NVML's blank.
  template <typename T>
  void Add(std::string_view metric, T number, double divisor = 1) {
    if (number != std::numeric_limits<T>::max()) values_.push_back({metric, static_cast<double>(number) / divisor});
  }

  // For a function that takes the device, `arguments` and a place for its one number.
  template <typename T = unsigned, typename Function, typename... Arguments>
  void Ask(std::string_view metric, const Function& function, Arguments... arguments) {
    if (T number{}; Succeeds(function(device, arguments..., &number))) Add(metric, number);
  }

  template <typename Function>
  void AskWatts(std::string_view metric, const Function& function) {
    if (unsigned milliwatts = 0; Succeeds(function(device, &milliwatts))) Add(metric, milliwatts, kMilli);
  }

  // One call for all, after which NumberOf gives each.
  void AskFields(std::span<nvmlFieldValue_t> fields) {
    for (nvmlFieldValue_t& field : fields) field.nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
    const nvmlReturn_t status = nvml.get_field_values(device, static_cast<int>(fields.size()), fields.data());
    for (nvmlFieldValue_t& field : fields) {
      if (status != NVML_SUCCESS) field.nvmlReturn = status;
      Succeeds(field.nvmlReturn);
    }
  }

  std::optional<double> AskField(unsigned id) {
    nvmlFieldValue_t field{.fieldId = id};
    AskFields({&field, 1});
    return NumberOf(field);
  }

  static std::optional<double> NumberOf(const nvmlFieldValue_t& field) {
    if (field.nvmlReturn != NVML_SUCCESS) return std::nullopt;
    const auto unless_blank = [](auto number) {
      return number == std::numeric_limits<decltype(number)>::max() ? std::nullopt : std::optional<double>(number);
    };
    switch (field.valueType) {
      case NVML_VALUE_TYPE_DOUBLE:
        return field.value.dVal;
      case NVML_VALUE_TYPE_UNSIGNED_INT:
        return unless_blank(field.value.uiVal);
      case NVML_VALUE_TYPE_UNSIGNED_LONG:
        return unless_blank(field.value.ulVal);
      case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
        return unless_blank(field.value.ullVal);
      case NVML_VALUE_TYPE_SIGNED_LONG_LONG:
        return unless_blank(field.value.sllVal);
      case NVML_VALUE_TYPE_SIGNED_INT:
        return unless_blank(field.value.siVal);
      case NVML_VALUE_TYPE_UNSIGNED_SHORT:
        return unless_blank(field.value.usVal);
      default:
        return std::nullopt;
    }
  }

  Values& values() { return values_; }
  nvmlReturn_t status() const {
    return values_.empty() || failure_ == NVML_ERROR_GPU_IS_LOST ? failure_ : NVML_SUCCESS;
  }

  const gpu::Nvml& nvml;
  nvmlDevice_t device;

 private:
  Values& values_;
  nvmlReturn_t failure_ = NVML_ERROR_NOT_SUPPORTED;
};

void ReadUtilization(Reading& in) {
  if (nvmlUtilization_t percent{}; in.Succeeds(in.nvml.get_utilization_rates(in.device, &percent))) {
    in.Add("DCGM_FI_DEV_GPU_UTIL", percent.gpu);
    in.Add("DCGM_FI_DEV_MEM_COPY_UTIL", percent.memory);
  }
}

void ReadPower(Reading& in) { in.AskWatts("DCGM_FI_DEV_POWER_USAGE", in.nvml.get_power_usage); }

void ReadInstantPower(Reading& in) {
  if (const auto milliwatts = in.AskField(NVML_FI_DEV_POWER_INSTANT)) {
    in.Add("DCGM_FI_DEV_POWER_USAGE_INSTANT", *milliwatts, kMilli);
  }
}

void ReadEnergy(Reading& in) {
  in.Ask<unsigned long long>("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", in.nvml.get_total_energy_consumption);
}

void ReadSmClock(Reading& in) { in.Ask("DCGM_FI_DEV_SM_CLOCK", in.nvml.get_clock_info, NVML_CLOCK_SM); }
void ReadMemoryClock(Reading& in) { in.Ask("DCGM_FI_DEV_MEM_CLOCK", in.nvml.get_clock_info, NVML_CLOCK_MEM); }

void ReadClockEvents(Reading& in) {
  in.Ask<unsigned long long>(catalogue::kClockEventsSignal, in.nvml.get_clocks_event_reasons);
}

void ReadTemperature(Reading& in) { in.Ask("DCGM_FI_DEV_GPU_TEMP", in.nvml.get_temperature, NVML_TEMPERATURE_GPU); }

void ReadMemoryTemperature(Reading& in) {
  // A card without that sensor may answer 0.
  if (const auto celsius = in.AskField(NVML_FI_DEV_MEMORY_TEMP); celsius > 0) {
    in.Add("DCGM_FI_DEV_MEMORY_TEMP", *celsius);
  }
}

void ReadMemory(Reading& in) {
  const auto add = [&](std::string_view metric, unsigned long long bytes) {
    if (bytes != ULLONG_MAX) in.Add(metric, bytes >> 20);
  };
  const auto add_sizes = [&](const auto& memory) {
    add("DCGM_FI_DEV_FB_USED", memory.used);
    add("DCGM_FI_DEV_FB_FREE", memory.free);
    add("DCGM_FI_DEV_FB_TOTAL", memory.total);
  };
  if (nvmlMemory_v2_t memory{.version = nvmlMemory_v2}; in.Succeeds(in.nvml.get_memory_info_v2(in.device, &memory))) {
    add_sizes(memory);
    add("DCGM_FI_DEV_FB_RESERVED", memory.reserved);
  } else if (nvmlMemory_t older{}; in.Succeeds(in.nvml.get_memory_info(in.device, &older))) {
    add_sizes(older);
  }
}

void ReadVideoEngines(Reading& in) {
  unsigned percent = 0;
  unsigned period_us = 0;
  if (in.Succeeds(in.nvml.get_encoder_utilization(in.device, &percent, &period_us))) {
    in.Add("DCGM_FI_DEV_ENC_UTIL", percent);
  }
  if (in.Succeeds(in.nvml.get_decoder_utilization(in.device, &percent, &period_us))) {
    in.Add("DCGM_FI_DEV_DEC_UTIL", percent);
  }
}

void ReadState(Reading& in) {
  nvmlPstates_t state = NVML_PSTATE_UNKNOWN;
  if (in.Succeeds(in.nvml.get_performance_state(in.device, &state)) && state != NVML_PSTATE_UNKNOWN) {
    in.Add("DCGM_FI_DEV_PSTATE", static_cast<unsigned>(state));
  }
  in.Ask("DCGM_FI_DEV_FAN_SPEED", in.nvml.get_fan_speed);
}

void ReadViolations(Reading& in) {
  for (const auto& [metric, policy] : {std::pair("DCGM_FI_DEV_POWER_VIOLATION", NVML_PERF_POLICY_POWER),
                                       std::pair("DCGM_FI_DEV_THERMAL_VIOLATION", NVML_PERF_POLICY_THERMAL)}) {
    if (nvmlViolationTime_t time{}; in.Succeeds(in.nvml.get_violation_status(in.device, policy, &time))) {
      in.Add(metric, time.violationTime);
    }
  }
}

void ReadSettings(Reading& in) {
  in.AskWatts("DCGM_FI_DEV_POWER_MGMT_LIMIT", in.nvml.get_power_limit);
  in.AskWatts("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", in.nvml.get_enforced_power_limit);
  in.Ask("DCGM_FI_DEV_APP_SM_CLOCK", in.nvml.get_applications_clock, NVML_CLOCK_SM);
  in.Ask("DCGM_FI_DEV_APP_MEM_CLOCK", in.nvml.get_applications_clock, NVML_CLOCK_MEM);
}

void ReadRatings(Reading& in) {
  in.AskWatts("DCGM_FI_DEV_POWER_MGMT_LIMIT_DEF", in.nvml.get_default_power_limit);
  if (unsigned least = 0, most = 0; in.Succeeds(in.nvml.get_power_limit_constraints(in.device, &least, &most))) {
    in.Add("DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN", least, kMilli);
    in.Add("DCGM_FI_DEV_POWER_MGMT_LIMIT_MAX", most, kMilli);
  }
  in.Ask("DCGM_FI_DEV_MAX_SM_CLOCK", in.nvml.get_max_clock_info, NVML_CLOCK_SM);
  in.Ask("DCGM_FI_DEV_MAX_MEM_CLOCK", in.nvml.get_max_clock_info, NVML_CLOCK_MEM);
  in.Ask("DCGM_FI_DEV_PCIE_MAX_LINK_GEN", in.nvml.get_max_pcie_generation);
  in.Ask("DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH", in.nvml.get_max_pcie_width);
}

template <nvmlEccCounterType_t counter>
void ReadEcc(Reading& in) {
  constexpr bool kIsVolatile = counter == NVML_VOLATILE_ECC;
  in.Ask<unsigned long long>(kIsVolatile ? "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL" : "DCGM_FI_DEV_ECC_SBE_AGG_TOTAL",
                             in.nvml.get_total_ecc_errors, NVML_MEMORY_ERROR_TYPE_CORRECTED, counter);
  in.Ask<unsigned long long>(kIsVolatile ? "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL" : "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL",
                             in.nvml.get_total_ecc_errors, NVML_MEMORY_ERROR_TYPE_UNCORRECTED, counter);
}

// Cards before Ampere retire pages instead.
void ReadRemappedRows(Reading& in) {
  unsigned correctable = 0;
  unsigned uncorrectable = 0;
  unsigned pending = 0;
  unsigned failure = 0;
  if (in.Succeeds(in.nvml.get_remapped_rows(in.device, &correctable, &uncorrectable, &pending, &failure))) {
    in.Add("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", correctable);
    in.Add("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", uncorrectable);
    in.Add("DCGM_FI_DEV_ROW_REMAP_PENDING", pending);
    in.Add("DCGM_FI_DEV_ROW_REMAP_FAILURE", failure);
    return;
  }
  constexpr std::array kMetrics = {"DCGM_FI_DEV_RETIRED_SBE", "DCGM_FI_DEV_RETIRED_DBE", "DCGM_FI_DEV_RETIRED_PENDING"};
  auto pages = std::to_array<nvmlFieldValue_t>(
      {{NVML_FI_DEV_RETIRED_SBE}, {NVML_FI_DEV_RETIRED_DBE}, {NVML_FI_DEV_RETIRED_PENDING}});
  in.AskFields(pages);
  for (size_t i = 0; i < pages.size(); ++i) {
    if (const auto count = Reading::NumberOf(pages[i])) in.Add(kMetrics[i], *count);
  }
}

void ReadPcieLink(Reading& in) {
  in.Ask("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", in.nvml.get_pcie_replay_counter);
  in.Ask("DCGM_FI_DEV_PCIE_LINK_GEN", in.nvml.get_pcie_generation);
  in.Ask("DCGM_FI_DEV_PCIE_LINK_WIDTH", in.nvml.get_pcie_width);
}

// Each of these calls watches the link for 20 ms.
void ReadPcieTraffic(Reading& in) {
  for (const auto& [metric, counter] : {std::pair("DCGM_FI_PROF_PCIE_TX_BYTES", NVML_PCIE_UTIL_TX_BYTES),
                                        std::pair("DCGM_FI_PROF_PCIE_RX_BYTES", NVML_PCIE_UTIL_RX_BYTES)}) {
    unsigned kilobytes = 0;
    if (in.Succeeds(in.nvml.get_pcie_throughput(in.device, counter, &kilobytes)) && kilobytes != UINT_MAX) {
      in.Add(metric, kilobytes * 1000.0);
    }
  }
}

// Newer cards have no total, but a count for each link, unless `of_link` is 0.
template <unsigned total, unsigned of_link>
void ReadNvlinkErrors(Reading& in, std::string_view metric) {
  std::optional<double> sum = in.AskField(total);
  if (!sum && of_link != 0) {
    const double count = std::clamp<double>(in.AskField(NVML_FI_DEV_NVLINK_LINK_COUNT).value_or(0), 0, 64);
    std::vector<nvmlFieldValue_t> links(static_cast<size_t>(count));
    for (unsigned link = 0; link < links.size(); ++link) links[link] = {.fieldId = of_link, .scopeId = link};
    if (!links.empty()) in.AskFields(links);
    for (const nvmlFieldValue_t& link : links) {
      if (const auto errors = Reading::NumberOf(link)) sum = sum.value_or(0) + *errors;
    }
  }
  if (sum) in.Add(metric, *sum);
}

void ReadNvlinkCrcErrors(Reading& in) {
  ReadNvlinkErrors<NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, NVML_FI_DEV_NVLINK_ERROR_DL_CRC>(
      in, "DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL");
  ReadNvlinkErrors<NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, 0>(in,
                                                                     "DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL");
}

void ReadNvlinkReplays(Reading& in) {
  ReadNvlinkErrors<NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY>(
      in, "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL");
}

void ReadNvlinkRecoveries(Reading& in) {
  ReadNvlinkErrors<NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY>(
      in, "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL");
}

// Turns NVLink's counters, which are in KiB, into rates.
class NvlinkTraffic {
 public:
  nvmlReturn_t Read(Reading in) {
    auto fields = std::to_array<nvmlFieldValue_t>(
        {{NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, kAllLinks}, {NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, kAllLinks}});
    in.AskFields(fields);
    const std::optional<double> sent = Reading::NumberOf(fields[0]);
    const std::optional<double> received = Reading::NumberOf(fields[1]);
    const std::optional<Counts> last = std::exchange(last_, std::nullopt);
    if (!sent || !received) return in.status();
    last_ = {*sent, *received};
    if (!last || *sent < last->sent || *received < last->received) return NVML_ERROR_NOT_READY;
    const double scale = 1024 / last->age.Seconds();
    AddNvlinkRates((*sent - last->sent) * scale, (*received - last->received) * scale, in.values());
    return NVML_SUCCESS;
  }

 private:
  static constexpr unsigned kAllLinks = UINT_MAX;

  struct Counts {
    double sent;
    double received;
    Stopwatch age;
  };
  std::optional<Counts> last_;
};

struct PlainField {
  std::string_view name;
  int64_t wanted_period_ms;
  double weight;
  void (*read)(Reading&);

  Field On(const gpu::Nvml& nvml, nvmlDevice_t device) const {
    return {name, wanted_period_ms, weight, [&nvml, device, read = read](Values& values) {
              Reading in(nvml, device, values);
              read(in);
              return in.status();
            }};
  }
};

constexpr PlainField kMemoryField = {"memory", kEveryInterval, kTelling, ReadMemory};
constexpr PlainField kPcieTrafficField = {"PCIe traffic", kOftenMs, kMinor, ReadPcieTraffic};

constexpr auto kCardFields = std::to_array<PlainField>({
    {"utilization", kEveryInterval, kVital, ReadUtilization},
    {"power", kEveryInterval, kVital, ReadPower},
    {"the SM clock", kEveryInterval, kVital, ReadSmClock},
    {"instant power", kEveryInterval, kTelling, ReadInstantPower},
    {"energy", kEveryInterval, kTelling, ReadEnergy},
    {"clock events", kEveryInterval, kTelling, ReadClockEvents},
    {"temperature", kEveryInterval, kTelling, ReadTemperature},
    {"the memory clock", kEveryInterval, kMinor, ReadMemoryClock},
    {"memory temperature", kOftenMs, kMinor, ReadMemoryTemperature},
    {"video engines", kOftenMs, kMinor, ReadVideoEngines},
    {"the performance state", kOftenMs, kMinor, ReadState},
    {"violation times", kOftenMs, kMinor, ReadViolations},
    {"limits", kOftenMs, kMinor, ReadSettings},
    {"ECC errors", kOftenMs, kMinor, ReadEcc<NVML_VOLATILE_ECC>},
    {"lifetime ECC errors", kSeldomMs, kMinor, ReadEcc<NVML_AGGREGATE_ECC>},
    {"remapped rows", kSeldomMs, kMinor, ReadRemappedRows},
    {"the PCIe link", kSeldomMs, kMinor, ReadPcieLink},
    {"ratings", kRarelyMs, kMinor, ReadRatings},
    {"NVLink CRC errors", kSeldomMs, kMinor, ReadNvlinkCrcErrors},
    {"NVLink replays", kSeldomMs, kMinor, ReadNvlinkReplays},
    {"NVLink recoveries", kSeldomMs, kMinor, ReadNvlinkRecoveries},
});

Field ActivityField(const std::shared_ptr<Gpm>& gpm) {
  return {"activity", Gpm::kPeriodMs, 2 * kTelling, [gpm](Values& values) { return gpm->Read(values); }};
}

}  // namespace

std::vector<Field> CardFields(const gpu::Nvml& nvml, nvmlDevice_t card, bool has_instances) {
  std::vector<Field> fields;
  const auto gpm = std::make_shared<Gpm>(nvml, card, std::nullopt);
  if (!has_instances) fields = {kMemoryField.On(nvml, card), ActivityField(gpm)};
  for (const PlainField& field : kCardFields) fields.push_back(field.On(nvml, card));

  const auto add_unless_gpm_has_it = [&](Field field) {
    field.read = [gpm, read = std::move(field.read)](Values& values) {
      return gpm->works() ? NVML_SUCCESS : read(values);
    };
    fields.push_back(std::move(field));
  };
  add_unless_gpm_has_it(kPcieTrafficField.On(nvml, card));
  add_unless_gpm_has_it(
      {"NVLink traffic", kOftenMs, kMinor, [&nvml, card, traffic = NvlinkTraffic()](Values& values) mutable {
         return traffic.Read({nvml, card, values});
       }});
  return fields;
}

std::vector<Field> InstanceFields(const gpu::Nvml& nvml, nvmlDevice_t card, unsigned id, nvmlDevice_t instance) {
  return {kMemoryField.On(nvml, instance), ActivityField(std::make_shared<Gpm>(nvml, card, id))};
}

}  // namespace kiln::agent

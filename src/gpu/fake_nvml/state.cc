#include "gpu/fake_nvml/state.h"

#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>
#include <vector>

namespace kiln::fake_nvml {
namespace {

// A value "N+R" starts at N and rises by R each second. `field_N` and `gpm_N` have NVML's numbers. `cost_us` is the CPU
// time of reading a key, and `KEY_cost_us` that of one key. `uuid` and `bus_id` differ by card unless they are set.
constexpr const char* kDefaults = R"(
* count 0
* init ok
* all ok
* set ok
* events ok
* driver 580.95.05
* name NVIDIA H200
* uuid auto
* bus_id auto
* gpu_util 0
* memory_util 0
* encoder_util 0
* decoder_util 0
* memory_total 150754820096
* memory_reserved 644874240
* memory_used 0
* memory_bus_width 6144
* power 80000
* energy 1000000+80000
* power_limit 700000
* power_limit_default 700000
* power_limit_min 200000
* power_limit_max 700000
* temperature 34
* pstate 0
* sm_clock 1980
* memory_clock 3201
* max_sm_clock 1980
* max_memory_clock 3201
* app_sm_clock 1980
* app_memory_clock 3201
* default_app_sm_clock 1980
* default_app_memory_clock 3201
* supported_memory_clocks 3201 2201
* supported_sm_clocks 1980 1830 1680 1530 1380 1230 1080 930 780 630 480 345
* clock_events 1
* violation_0 0
* violation_1 0
* ecc_sbe_volatile 0
* ecc_dbe_volatile 0
* ecc_sbe_aggregate 0
* ecc_dbe_aggregate 0
* remapped_correctable 0
* remapped_uncorrectable 0
* remap_pending 0
* remap_failure 0
* pcie_generation 5
* pcie_width 16
* max_pcie_generation 5
* max_pcie_width 16
* pcie_replays 0
* pcie_tx 0
* pcie_rx 0
* processes none
* graphics_processes none
* mig off
* gpm 1
* gpm_1 0
* gpm_2 0
* gpm_3 0
* gpm_5 0
* gpm_10 0
* gpm_11 0
* gpm_12 0
* gpm_13 0
* gpm_20 0
* gpm_21 0
* gpm_60 0
* gpm_61 0
* field_82 41
* field_91 18
* field_138 0
* field_139 0
* field_161 0
* field_162 0
* field_163 0
)";

class State {
 public:
  State() {
    const char* path = std::getenv("KILN_FAKE_NVML");
    Use(path == nullptr ? "" : path);
  }

  void Use(const std::string& path) {
    const std::lock_guard lock(mutex_);
    path_ = path;
    bytes_read_ = 0;
    values_.clear();
    xids_.clear();
    std::istringstream defaults(kDefaults);
    for (std::string line; std::getline(defaults, line);) Apply(line);
  }

  std::optional<std::string> Find(unsigned card, const std::string& key) {
    const std::lock_guard lock(mutex_);
    CatchUp();
    const auto by_card = values_.find(key);
    if (by_card == values_.end()) return std::nullopt;
    auto value = by_card->second.find(std::to_string(card));
    if (value == by_card->second.end()) value = by_card->second.find("*");
    return value == by_card->second.end() ? std::nullopt : std::optional(value->second);
  }

  void Append(const std::string& lines) {
    const std::lock_guard lock(mutex_);
    std::ofstream(path_, std::ios::app) << lines;
  }

  std::vector<Xid> Xids() {
    const std::lock_guard lock(mutex_);
    CatchUp();
    return xids_;
  }

 private:
  void CatchUp() {
    struct stat status{};
    if (stat(path_.c_str(), &status) != 0 || status.st_size <= bytes_read_) return;
    std::ifstream file(path_);
    file.seekg(bytes_read_);
    for (std::string line; std::getline(file, line) && !file.eof(); bytes_read_ += line.size() + 1) Apply(line);
  }

  void Apply(const std::string& line) {
    std::istringstream words(line);
    std::string card;
    std::string key;
    std::string value;
    if (!std::getline(words >> card >> key >> std::ws, value)) return;
    if (key == "xid")
      xids_.push_back({static_cast<unsigned>(std::stoul(card)), static_cast<unsigned>(std::stoul(value))});
    if (card == "*") values_[key].clear();
    values_[key][card] = value;
  }

  std::mutex mutex_;
  std::string path_;
  std::streamoff bytes_read_ = 0;
  std::map<std::string, std::map<std::string, std::string>> values_;  // By key, and then card.
  std::vector<Xid> xids_;
};

// Never destroyed: a thread may still be stuck in a call at exit.
State& TheState() {
  static State& state = *new State;
  return state;
}

nvmlReturn_t ReadKey(unsigned card, const std::string& key, std::string& text) {
  while ((text = TheState().Find(card, key).value_or("unsupported")) == "stuck") {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (text == "unsupported") return NVML_ERROR_NOT_SUPPORTED;
  if (text == "denied") return NVML_ERROR_NO_PERMISSION;
  if (text == "lost") return NVML_ERROR_GPU_IS_LOST;
  if (text == "failed") return NVML_ERROR_UNKNOWN;
  if (text == "no_driver") return NVML_ERROR_DRIVER_NOT_LOADED;
  return NVML_SUCCESS;
}

void BurnCpu(int64_t microseconds) {
  const auto used_us = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
  };
  for (const int64_t end = used_us() + microseconds; used_us() < end;) {
  }
}

}  // namespace

void UseFile(const std::string& path) { TheState().Use(path); }

nvmlReturn_t ReadText(const Device& device, const std::string& key, std::string& text) {
  if (key != "init" && key != "count" && key != "driver") {
    if (const nvmlReturn_t status = ReadKey(device.card, "all", text); status != NVML_SUCCESS) return status;
  }
  for (const std::string& cost_key : {key + "_cost_us", std::string("cost_us")}) {
    if (const auto cost = TheState().Find(device.card, cost_key)) BurnCpu(std::stoll(*cost));
  }
  const std::string own_key = device.instance ? std::to_string(*device.instance) + "." + key : key;
  return ReadKey(device.card, TheState().Find(device.card, own_key) ? own_key : key, text);
}

void AppendLines(const std::string& lines) { TheState().Append(lines); }
size_t XidCount() { return TheState().Xids().size(); }
Xid XidAt(size_t number) { return TheState().Xids().at(number); }

}  // namespace kiln::fake_nvml

#include "cli/energy_meter.h"

#include <chrono>
#include <future>
#include <thread>
#include <utility>

namespace kiln::cli {
namespace {

constexpr std::chrono::seconds kCounterPatience{5};

}  // namespace

EnergyMeter::EnergyMeter(std::shared_ptr<const gpu::Nvml> nvml, std::vector<unsigned> cards)
    : nvml_(std::move(nvml)), cards_(std::move(cards)), start_mj_(ReadMillijoules()) {}

std::vector<unsigned long long> EnergyMeter::ReadMillijoules() const {
  std::packaged_task<std::vector<unsigned long long>()> read([nvml = nvml_, cards = cards_] {
    std::vector<unsigned long long> counters;
    for (const unsigned index : cards) {
      nvmlDevice_t card = nullptr;
      if (nvml->get_handle_by_index(index, &card) != NVML_SUCCESS ||
          nvml->get_total_energy_consumption(card, &counters.emplace_back()) != NVML_SUCCESS) {
        return std::vector<unsigned long long>();
      }
    }
    return counters;
  });
  auto counters = read.get_future();
  std::thread(std::move(read)).detach();
  if (counters.wait_for(kCounterPatience) != std::future_status::ready) return {};
  return counters.get();
}

std::optional<double> EnergyMeter::Joules() const {
  if (start_mj_.empty()) return std::nullopt;
  const std::vector<unsigned long long> end_mj = ReadMillijoules();
  if (end_mj.empty()) return std::nullopt;
  unsigned long long used_mj = 0;
  for (size_t i = 0; i < end_mj.size(); ++i) {
    if (end_mj[i] < start_mj_[i]) return std::nullopt;  // The card was reset.
    used_mj += end_mj[i] - start_mj_[i];
  }
  return static_cast<double>(used_mj) / 1e3;
}

}  // namespace kiln::cli

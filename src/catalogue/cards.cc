#include "catalogue/cards.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "catalogue/signals.h"

namespace kiln::catalogue {
namespace {

constexpr double kPcie3 = 16e9;
constexpr double kPcie4 = 32e9;
constexpr double kPcie5 = 64e9;

constexpr auto kCards = std::to_array<Card>({
    {"GB200", "gb200", 1200, 186, 8e12, 2500e12, 80e12, kPcie5, 2062},
    {"B200", "b200", 1000, 180, 7.7e12, 2250e12, 75e12, kPcie5, 1965},
    {"H200 NVL", "h200 nvl", 600, 141, 4.8e12, 835e12, 60e12, kPcie5, 1785, 1545},
    {"H200", "h200", 700, 141, 4.8e12, 989e12, 67e12, kPcie5, 1980, 1830},
    {"H100 NVL", "h100 nvl", 400, 94, 3.9e12, 835e12, 60e12, kPcie5, 1785, 1545},
    {"H100 PCIe", "h100 pcie", 350, 80, 2e12, 756e12, 51e12, kPcie5, 1755, 1620},
    {"H100", "h100", 700, 80, 3.35e12, 989e12, 67e12, kPcie5, 1980, 1830},
    {"A100 PCIe 80GB", "a100 pcie 80gb", 300, 80, 1.935e12, 312e12, 19.5e12, kPcie4, 1410},
    {"A100 PCIe 40GB", "a100 pcie", 250, 40, 1.555e12, 312e12, 19.5e12, kPcie4, 1410},
    {"A100 40GB", "a100 40gb", 400, 40, 1.555e12, 312e12, 19.5e12, kPcie4, 1410},
    {"A100", "a100", 400, 80, 2.039e12, 312e12, 19.5e12, kPcie4, 1410},
    {"A30", "a30", 165, 24, 933e9, 165e12, 10.3e12, kPcie4, 1440},
    {"A40", "a40", 300, 48, 696e9, 150e12, 37.4e12, kPcie4, 1740},
    {"A10", "a10", 150, 24, 600e9, 125e12, 31.2e12, kPcie4, 1695},
    {"L40S", "l40s", 350, 48, 864e9, 362e12, 91.6e12, kPcie4, 2520},
    {"L40", "l40", 300, 48, 864e9, 181e12, 90.5e12, kPcie4, 2490},
    {"L4", "l4", 72, 24, 300e9, 121e12, 30.3e12, kPcie4, 2040},
    {"RTX 4090", "rtx 4090", 450, 24, 1008e9, 165e12, 82.6e12, kPcie4, 2520},
    {"RTX 3090", "rtx 3090", 350, 24, 936e9, 71e12, 35.6e12, kPcie4, 1695},
    {"V100 PCIe", "v100 pcie", 250, 32, 900e9, 112e12, 14e12, kPcie3, 1380},
    {"V100", "v100", 300, 32, 900e9, 125e12, 15.7e12, kPcie3, 1530},
    {"T4", "t4", 70, 16, 320e9, 65e12, 8.1e12, kPcie3, 1590},
    {"MI325X", "mi325x", 1000, 256, 6e12, 1307e12, 163e12, kPcie5, 2100},
    {"MI300X", "mi300x", 750, 192, 5.3e12, 1307e12, 163e12, kPcie5, 2100},
    {"MI210", "mi210", 300, 64, 1.638e12, 181e12, 22.6e12, kPcie4, 1700},
});

}  // namespace

std::span<const Card> Cards() { return kCards; }

bool HasWords(std::string_view model, std::string_view words) {
  const std::vector<std::string> present = absl::StrSplit(CleanName(model), '_');
  const std::vector<std::string> wanted = absl::StrSplit(CleanName(words), '_');
  return std::ranges::all_of(wanted, [&](const std::string& word) { return std::ranges::count(present, word) > 0; });
}

const Card* FindCard(std::string_view model) {
  const auto* card = std::ranges::find_if(kCards, [&](const Card& known) { return HasWords(model, known.words); });
  return card == kCards.end() ? nullptr : card;
}

}  // namespace kiln::catalogue

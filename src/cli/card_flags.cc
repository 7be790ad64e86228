#include "cli/card_flags.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kFloorMax = 100'000;

}  // namespace

Flag CardsFlag(std::string_view help) {
  return {.name = "gpu",
          .value_name = "N,...",
          .help = fmt::format("The cards {}, by nvidia-smi's index or by UUID; by default all", help),
          .is_list = true};
}

bool IsChosen(const Arguments& arguments, std::string_view index, std::string_view uuid) {
  const std::vector<std::string> names = arguments.List("gpu");
  return names.empty() || std::ranges::any_of(names, [&](const auto& name) { return name == index || name == uuid; });
}

std::vector<unsigned> ChosenCards(const Arguments& arguments, const gpu::Nvml& nvml) {
  const unsigned count = nvml.CardCount();
  if (count == 0) throw Error(ErrorKind::kUnavailable, "the NVIDIA driver shows no GPU");
  std::vector<std::string> unmatched = arguments.List("gpu");
  const bool names_uuids = std::ranges::any_of(unmatched, [](const auto& name) { return name.starts_with("GPU-"); });
  std::vector<unsigned> chosen;
  for (unsigned index = 0; index < count; ++index) {
    std::string uuid;
    if (nvmlDevice_t card = nullptr; names_uuids && nvml.get_handle_by_index(index, &card) == NVML_SUCCESS) {
      uuid = nvml.Identify(index, card).uuid;
    }
    if (IsChosen(arguments, std::to_string(index), uuid)) chosen.push_back(index);
    std::erase_if(unmatched, [&](const std::string& name) { return name == std::to_string(index) || name == uuid; });
  }
  if (!unmatched.empty()) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("--gpu: there is no GPU '{}' among the {} of this machine", unmatched.front(), count));
  }
  return chosen;
}

std::vector<Flag> PowerFlags() {
  return {
      {"power-min-watts", "N", "The lowest cap to advise; by default the card's own least"},
      {"power-min-mhz", "N", "The lowest SM clock to advise; never under 75% of the card's top clock"},
      {"power-state", "DIR", "Where settings are noted before they are changed", "/var/lib/kiln-power"},
  };
}

power::Floors FloorsOf(const Arguments& arguments) {
  return {static_cast<unsigned>(arguments.Count("power-min-watts", 0, kFloorMax).value_or(0)),
          static_cast<unsigned>(arguments.Count("power-min-mhz", 0, kFloorMax).value_or(0))};
}

}  // namespace kiln::cli

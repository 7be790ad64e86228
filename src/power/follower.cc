#include "power/follower.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace kiln::power {
namespace {

constexpr int64_t kStretchesInWindow = 20;
constexpr double kSettingSlack = 0.03;

// Noise in the history must not turn into a stream of small changes.
bool IsAbout(std::optional<unsigned> present, std::optional<unsigned> advised, unsigned floor) {
  if (!present || !advised) return present == advised;
  return *present >= floor && std::abs(static_cast<double>(*present) - *advised) <= kSettingSlack * *advised;
}

}  // namespace

Follower::Follower(std::shared_ptr<const gpu::Nvml> nvml, Env& env, const Options& options)
    : nvml_(std::move(nvml)),
      options_(options),
      stretch_ms_(std::max<int64_t>(options.window_ms / kStretchesInWindow, 1)),
      folder_(env, options.directory) {
  folder_.Lock();
}

Follower::~Follower() {
  for (const auto& [index, card] : cards_) {
    if (!card.is_changed || !card.answers) continue;
    try {
      if (CardControl(*nvml_, index, folder_).Restore()) LogInfo(fmt::format("GPU {} is as it was found", index));
    } catch (const std::exception& error) {
      LogError(fmt::format("{}; `kiln power --restore` tries again", error.what()));
    }
  }
}

void Follower::Observe(unsigned index, const Readings& readings, int64_t now_ms) {
  const std::span<const Input> inputs = Inputs();
  const auto [place, is_new] = cards_.try_emplace(index);
  Card& card = place->second;
  if (is_new) card = {now_ms, std::vector<std::vector<double>>(inputs.size()), {.stretch_ms = stretch_ms_}};
  card.answers = !readings.empty();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto reading = readings.find(inputs[i].series);
    if (reading != readings.end()) card.values[i].push_back(reading->second);
  }
  if (now_ms - card.stretch_start_ms < stretch_ms_) return;
  card.stretch_start_ms = now_ms;
  CloseStretch(card);
  try {
    if (card.answers) Follow(index, card);
  } catch (const Error& error) {
    failures_.Log(error.what());
  }
}

void Follower::CloseStretch(Card& card) const {
  std::vector<Stretch>& stretches = card.history.stretches;
  if (stretches.size() == kStretchesInWindow) stretches.erase(stretches.begin());
  Stretch& stretch = stretches.emplace_back();
  for (size_t i = 0; const Input& input : Inputs()) {
    const std::vector<double> values = std::exchange(card.values[i++], {});
    if (values.empty()) continue;
    input.Set(stretch, input.is_peak ? std::ranges::max(values)
                                     : std::accumulate(values.begin(), values.end(), 0.0) / values.size());
  }
}

void Follower::Follow(unsigned index, Card& card) {
  CardControl control(*nvml_, index, folder_);
  const Advice advice = Advise(card.history, control.BoundsWith(options_.floors), options_.window_ms / 2);
  const Target present = control.changed();
  card.is_changed = present != Target();
  if (IsAbout(present.watts, advice.target.watts, options_.floors.watts) &&
      IsAbout(present.mhz, advice.target.mhz, options_.floors.mhz)) {
    return;
  }
  card.is_changed = true;
  if (!control.Apply(advice.target)) return;
  LogInfo(fmt::format("GPU {} {}: {}", index,
                      advice.target == Target() ? "is as it was found" : "now has " + Describe(advice.target),
                      advice.reason));
}

}  // namespace kiln::power

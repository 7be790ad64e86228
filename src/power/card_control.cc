#include "power/card_control.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"

namespace kiln::power {
namespace {

constexpr unsigned kWattMw = 1000;

}  // namespace

CardControl::CardControl(const gpu::Nvml& nvml, unsigned index, ChangeFolder& folder)
    : nvml_(nvml),
      folder_(folder),
      settings_(ReadSettings(nvml, index)),
      changes_(folder.Read(settings_.identity.uuid)) {
  for (const Knob knob : {kLimitMw, kApplicationMhz}) {
    std::optional<Change>& change = changes_[knob];
    const std::optional<unsigned> present = Present(knob);
    if (change && present && (present == change->found || (present != change->before && present != change->after))) {
      change.reset();
      has_void_changes_ = true;
    }
  }
}

std::optional<unsigned> CardControl::Present(Knob knob) const {
  if (knob == kLockMhz) return changes_[knob] ? changes_[knob]->after : 0;
  return knob == kLimitMw ? settings_.limit_mw : settings_.application_sm_mhz;
}

std::optional<unsigned> CardControl::Found(Knob knob) const {
  return changes_[knob] ? changes_[knob]->found : Present(knob);
}

Target CardControl::changed() const {
  Target target;
  if (changes_[kLimitMw] && settings_.limit_mw) target.watts = *settings_.limit_mw / kWattMw;
  for (const Knob knob : {kApplicationMhz, kLockMhz}) {
    if (changes_[knob]) target.mhz = Present(knob);
  }
  return target;
}

Bounds CardControl::BoundsWith(const Floors& floors) const {
  const bool has_cap = settings_.limit_mw && settings_.min_limit_mw;
  Bounds bounds = {
      .min_watts = std::max<double>(floors.watts, settings_.min_limit_mw.value_or(0) / double{kWattMw}),
      .max_watts = has_cap ? std::min(Found(kLimitMw), settings_.max_limit_mw).value() / double{kWattMw} : 0,
      .min_mhz = static_cast<double>(floors.mhz),
      .top_mhz = settings_.max_sm_mhz,
      .clocks_mhz = settings_.sm_clocks_mhz,
  };
  // A card boosts past its default application clock, but not past one that somebody chose.
  const std::optional<unsigned> found_mhz = Found(kApplicationMhz);
  if (found_mhz && found_mhz != settings_.default_application_sm_mhz) bounds.max_mhz = *found_mhz;
  if (bounds.clocks_mhz.empty()) bounds.max_mhz = 0;
  return bounds;
}

bool CardControl::Apply(const Target& target) {
  const Bounds bounds = BoundsWith({});
  KILN_CHECK(!target.watts || (target.watts >= bounds.min_watts && target.watts <= bounds.max_watts));
  KILN_CHECK(!target.mhz ||
             (target.mhz <= bounds.max_mhz && std::ranges::binary_search(bounds.clocks_mhz, *target.mhz)));
  if (std::exchange(has_void_changes_, false)) folder_.Write(settings_.identity.uuid, changes_);

  const bool locks = changes_[kLockMhz] || !settings_.application_sm_mhz || !settings_.application_memory_mhz;
  bool has_changed = false;
  std::exception_ptr failure;
  try {
    has_changed |= Turn(kApplicationMhz, locks ? std::nullopt : target.mhz);
    has_changed |= Turn(kLockMhz, locks ? target.mhz : std::nullopt);
  } catch (const Error&) {
    // A cap suits only the clock that goes with it, but a restore goes as far as it can.
    if (target.watts) throw;
    failure = std::current_exception();
  }
  has_changed |= Turn(kLimitMw, target.watts ? std::optional(*target.watts * kWattMw) : std::nullopt);
  if (failure) std::rethrow_exception(failure);
  return has_changed;
}

bool CardControl::Turn(Knob knob, std::optional<unsigned> wanted) {
  if (!wanted && !changes_[knob]) return false;
  const std::string action =
      fmt::format("set the {} of GPU {}", knob == kLimitMw ? "power cap" : "clock", settings_.identity.index);
  const std::optional<unsigned> present = Present(knob);
  if (!present) nvml_.Check(NVML_ERROR_NOT_SUPPORTED, action);
  const Change change = {*Found(knob), *present, wanted.value_or(*Found(knob))};
  if (change.after == change.before && knob != kLockMhz) return false;

  const auto note = [&](const std::optional<Change>& noted) {
    Changes changes = changes_;
    changes[knob] = noted;
    folder_.Write(settings_.identity.uuid, changes);
    changes_ = changes;
  };
  const std::optional<Change> earlier = changes_[knob];
  if (change.after != change.found) note(change);
  const nvmlReturn_t status = Set(knob, change.after);
  // After any other failure the setting may have changed all the same.
  if (status == NVML_ERROR_NO_PERMISSION || status == NVML_ERROR_NOT_SUPPORTED) note(earlier);
  if (status == NVML_ERROR_NO_PERMISSION) {
    throw Error(ErrorKind::kUnavailable,
                fmt::format("cannot {}: no permission; the driver allows that to root", action));
  }
  nvml_.Check(status, action);
  if (knob == kLimitMw) settings_.limit_mw = change.after;
  if (knob == kApplicationMhz) settings_.application_sm_mhz = change.after;
  if (change.after == change.found) note(std::nullopt);
  return change.after != change.before;
}

nvmlReturn_t CardControl::Set(Knob knob, unsigned value) const {
  nvmlDevice_t card = settings_.handle;
  if (knob == kLimitMw) return nvml_.set_power_limit(card, value);
  if (knob == kLockMhz) {
    return value == 0 ? nvml_.reset_gpu_locked_clocks(card)
                      : nvml_.set_gpu_locked_clocks(card, settings_.sm_clocks_mhz.front(), value);
  }
  const bool restores_defaults = value == Found(knob) && value == settings_.default_application_sm_mhz &&
                                 settings_.application_memory_mhz == settings_.default_application_memory_mhz;
  return restores_defaults ? nvml_.reset_applications_clocks(card)
                           : nvml_.set_applications_clocks(card, settings_.application_memory_mhz.value_or(0), value);
}

std::string Describe(const Target& target) {
  const std::string cap = target.watts ? fmt::format("a cap of {} W", *target.watts) : "";
  const std::string clock = target.mhz ? fmt::format("a clock of {} MHz", *target.mhz) : "";
  return cap + (target.watts && target.mhz ? " and " : "") + clock;
}

}  // namespace kiln::power

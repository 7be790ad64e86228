#pragma once

#include <optional>
#include <string>

#include "gpu/nvml.h"
#include "power/advice.h"
#include "power/changes.h"
#include "power/settings.h"

namespace kiln::power {

// The lowest settings that the operator allows.
struct Floors {
  unsigned watts = 0;
  unsigned mhz = 0;
};

// One card as it is now, and the only code that changes a setting. A failure throws an Error of one line.
class CardControl {
 public:
  // Only reads. Borrows `nvml` and `folder`.
  CardControl(const gpu::Nvml& nvml, unsigned index, ChangeFolder& folder);

  const Settings& settings() const { return settings_; }
  // Those of Kiln's changes that nobody, and no reboot, has undone since.
  Target changed() const;
  // Between the floors and the settings as they were found, and within NVML's constraints.
  Bounds BoundsWith(const Floors& floors) const;

  // Notes what it finds, durably, and then makes it so. `target` must lie within BoundsWith({}). False if it was so
  // already.
  bool Apply(const Target& target);
  bool Restore() { return Apply({}); }

 private:
  std::optional<unsigned> Present(Knob knob) const;
  std::optional<unsigned> Found(Knob knob) const;
  bool Turn(Knob knob, std::optional<unsigned> wanted);
  nvmlReturn_t Set(Knob knob, unsigned value) const;

  const gpu::Nvml& nvml_;
  ChangeFolder& folder_;
  Settings settings_;
  Changes changes_;
  bool has_void_changes_ = false;
};

// As "a cap of 580 W and a clock of 1485 MHz". Empty for an empty one.
std::string Describe(const Target& target);

}  // namespace kiln::power

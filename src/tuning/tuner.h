#pragma once

#include <array>

#include "tuning/batch_tuner.h"
#include "tuning/crossover.h"
#include "tuning/knobs.h"
#include "tuning/launch_tuner.h"

namespace kiln::tuning {

// All the knobs of one server. They are given measurements, and read no clock. Thread-safe.
struct Tuner {
  explicit Tuner(const Pins& pins = {}) { SetPins(pins); }

  // A knob learns nothing while it is pinned, and forgets nothing.
  void SetPins(const Pins& pins) {
    const std::array<Pin*, kKnobs> held = {&crossover.pin(), &launch.pin(), &write_wait.pin(), &stream_batch.pin()};
    for (size_t knob = 0; knob < kKnobs; ++knob) held[knob]->Set(pins[knob]);
  }
  // By Knob.
  std::array<Choice, kKnobs> choices() const {
    return {crossover.choice(), launch.choice(), write_wait.choice(), stream_batch.choice()};
  }

  Crossover crossover;
  LaunchTuner launch;
  BatchTuner write_wait{Knob::kWriteWaitUs};
  BatchTuner stream_batch{Knob::kStreamBatchBytes};
};

}  // namespace kiln::tuning

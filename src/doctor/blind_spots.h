#pragma once

#include <vector>

#include "doctor/episode.h"

namespace kiln::doctor {

// The kinds of finding that could not have been found, for lack of fields or of time, so that silence is no all-clear.
std::vector<BlindSpot> FindBlindSpots(const Case& of);

}  // namespace kiln::doctor

#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "gpu/nvml.h"
#include "power/card_control.h"

// Flags of the commands that work on this machine's cards.
namespace kiln::cli {

// --gpu. `help` says what is done with them.
Flag CardsFlag(std::string_view help);
// Whether --gpu names the card, or is not given.
bool IsChosen(const Arguments& arguments, std::string_view index, std::string_view uuid);
// NVML's indexes of those that are. Throws kBadInput if --gpu names a card that is not there.
std::vector<unsigned> ChosenCards(const Arguments& arguments, const gpu::Nvml& nvml);

// --power-state and the floors.
std::vector<Flag> PowerFlags();
power::Floors FloorsOf(const Arguments& arguments);

}  // namespace kiln::cli

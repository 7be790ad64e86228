#pragma once

#include <string>

#include "doctor/finding.h"

namespace kiln::doctor {

// Fills in the summary and the action from the evidence, unless its rule has given them.
void PutIntoWords(Finding& finding);

// As people name it: "node-1 GPU 3".
std::string Describe(const GpuName& gpu);

}  // namespace kiln::doctor

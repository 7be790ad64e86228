#pragma once

#include "doctor/finding.h"
#include "doctor/json_writer.h"

namespace kiln::doctor {

// Each as one element of an array.
void AddJson(JsonWriter& json, const Finding& finding);
void AddJson(JsonWriter& json, const BlindSpot& spot);

}  // namespace kiln::doctor

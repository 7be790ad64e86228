#pragma once

#include <optional>
#include <string_view>

#include "base/limits.h"

namespace kiln::storage {

// The first limit that the labels of this key pass, if any. It does not read a short key.
std::optional<Limit> PassedLabelLimit(std::string_view label_key);

}  // namespace kiln::storage

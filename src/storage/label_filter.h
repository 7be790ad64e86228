#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "model/batch.h"
#include "model/matcher.h"

// Matches series that are in no index.
namespace kiln::storage {

bool AcceptsMetric(std::span<const Matcher> matchers, std::string_view metric);
// Says for each key whether it passes the matchers of labels other than `__name__`.
std::vector<bool> AcceptedLabelKeys(std::span<const Matcher> matchers, const StringList& label_keys,
                                    const Interrupt& interrupt = {});

}  // namespace kiln::storage

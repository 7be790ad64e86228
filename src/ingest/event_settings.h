#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/events.h"

// What settles a file's ambiguities. Each is a flag of the commands that read files, and a URL parameter of that name.
namespace kiln::ingest {

struct EventSetting {
  std::string_view name;
  std::string_view placeholder;
  std::string_view help;
  bool repeats = false;
};

inline constexpr std::array<EventSetting, 8> kEventSettings = {{
    {"timezone", "ZONE", "Of times that name none: Europe/Berlin, +05:30 or local. By default UTC"},
    {"first-time", "TIME", "When a file without times begins; the date of a log that has only times of day"},
    {"interval", "DURATION", "The time between the samples of a file without times, such as 1s"},
    {"date-order", "dmy|mdy", "Whether the day or the month comes first in 03/04/2026"},
    {"decimal-mark", "point|comma", "What marks decimals, where 1,234 leaves it open"},
    {"set-label", "NAME=VALUE", "A label for all samples that lack it, such as Hostname=n1", true},
    {"gpu-count", "N", "How many GPUs take turns in a log that has no column for them"},
    {"columns", "A,B", "What --query-gpu listed, for an nvidia-smi log without a header"},
}};

// Sets what `values_of` gives for each of those names. `options.now_ms` must be set, for a time such as -2h. Throws
// kBadInput, naming the flag, for a value that it cannot read.
void ReadEventSettings(const std::function<std::vector<std::string>(std::string_view name)>& values_of,
                       EventOptions& options);

}  // namespace kiln::ingest

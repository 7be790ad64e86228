#include "cli/agent_flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "agent/schedule.h"
#include "base/error.h"
#include "base/time.h"
#include "ingest/text.h"

namespace kiln::cli {
namespace {

void CheckLabelFlag(const agent::SamplerOptions& options) {
  try {
    agent::CheckLabels(options);
  } catch (const Error& error) {
    throw UsageError(fmt::format("--label: {}", error.what()));
  }
}

}  // namespace

Flag LabelFlag() {
  return {.name = "label",
          .value_name = "NAME=VALUE",
          .help = "A label for all series of the GPUs, such as region=eu-west",
          .is_list = true};
}

std::map<std::string, std::string> LabelsOf(const Arguments& arguments) {
  agent::SamplerOptions options = {.finds_owners = false};
  const std::string text = arguments.Text("label").value_or("");
  std::string* last_value = nullptr;
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) {
      if (last_value == nullptr) arguments.Reject("label", "a name and a value, such as region=eu-west");
      last_value->append(",").append(item);
      continue;
    }
    const std::string_view name = absl::StripAsciiWhitespace(item.substr(0, equals));
    const auto [label, is_new] = options.labels.emplace(name, absl::StripAsciiWhitespace(item.substr(equals + 1)));
    if (!is_new) throw UsageError(fmt::format("--label gives {} twice", ingest::Excerpt(name)));
    last_value = &label->second;
  }
  CheckLabelFlag(options);
  return options.labels;
}

std::vector<Flag> SamplingFlags(const std::string& interval_flag) {
  return {{interval_flag, "DURATION", "How often the GPUs are read, from 100ms to 1m", "1s"},
          LabelFlag(),
          {"host-root", "DIR", "In a container, where the host's proc and var/log are mounted", "/"}};
}

agent::SamplerOptions SamplerOptionsOf(const Arguments& arguments, const std::string& interval_flag) {
  agent::SamplerOptions options = {.interval_ms = *arguments.Duration(interval_flag),
                                   .labels = agent::WithHostname(LabelsOf(arguments)),
                                   .host_root = *arguments.Text("host-root"),
                                   .ends_series_at_stop = false};
  if (options.interval_ms < agent::kIntervalMsMin || options.interval_ms > agent::kPeriodMsMax) {
    arguments.Reject(interval_flag, "a duration from 100ms to 1m");
  }
  if (std::error_code error; !std::filesystem::is_directory(options.host_root, error)) {
    arguments.Reject("host-root", "a folder");
  }
  CheckLabelFlag(options);
  return options;
}

}  // namespace kiln::cli

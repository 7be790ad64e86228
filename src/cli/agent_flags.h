#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/sampler.h"
#include "cli/command.h"

// Flags of the commands that read this machine's GPUs. Their getters throw UsageError.
namespace kiln::cli {

Flag LabelFlag();
std::map<std::string, std::string> LabelsOf(const Arguments& arguments);

// The interval under the name `interval_flag`, --label and --host-root.
std::vector<Flag> SamplingFlags(const std::string& interval_flag);
// For a sampler that runs as a service. Its labels have a `Hostname`.
agent::SamplerOptions SamplerOptionsOf(const Arguments& arguments, const std::string& interval_flag);

}  // namespace kiln::cli

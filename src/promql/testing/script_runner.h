#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compute/accelerator.h"
#include "promql/testing/script.h"

namespace kiln::promql {

// Where a script's samples lie when it queries them.
enum class Placement { kHead, kBlocks };

struct ScriptOutcome {
  int passed = 0;
  int unsupported = 0;            // Refused by name, whatever the case expects.
  int unchecked_annotations = 0;  // Lines in the cases that passed: the engine has no annotations to compare them to.
  std::vector<std::string> failures;
};

// Runs the commands against a real store. An instant case must also hold as the middle step of a range query.
ScriptOutcome RunScript(std::span<const Command> commands, const std::shared_ptr<compute::Accelerator>& accelerator,
                        Placement placement);

}  // namespace kiln::promql

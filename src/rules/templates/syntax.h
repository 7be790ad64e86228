#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rules/templates/functions.h"
#include "rules/templates/value.h"

namespace kiln::rules::templates {

// Variables are numbered slots of a frame. Slot 0 is `$`. Outside definitions these follow it, and hold the fields
// of the data in their order.
inline constexpr auto kAlertVariables =
    std::to_array<std::string_view>({"$labels", "$externalLabels", "$externalURL", "$value"});

struct Pipeline;

// An operand, and the fields or methods that follow it.
struct Term {
  enum class Kind : uint8_t { kConstant, kDot, kVariable, kFunction, kPipeline };

  Kind kind = Kind::kConstant;
  Value constant;
  size_t slot = 0;
  const Function* function = nullptr;
  std::shared_ptr<const Pipeline> pipeline;
  std::vector<std::string> fields;
};

// What is called, and then its arguments.
using Command = std::vector<Term>;

struct Pipeline {
  std::vector<size_t> slots;  // Of the variables that take its value.
  std::vector<Command> commands;
};

struct Node {
  enum class Kind : uint8_t { kText, kAction, kIf, kWith, kRange, kTemplate, kBreak, kContinue };

  Kind kind = Kind::kText;
  int line = 1;
  std::string text;  // Or the name of the template that is called.
  Pipeline pipeline;
  std::vector<Node> body;
  std::vector<Node> otherwise;
};

struct Program {
  std::vector<Node> body;
  std::map<std::string, std::vector<Node>> definitions;
  size_t slots = 1 + kAlertVariables.size();  // Enough for any of its frames.
};

// Go's text/template, in linear time. Throws kBadInput, naming the line.
Program Parse(std::string_view text);

}  // namespace kiln::rules::templates

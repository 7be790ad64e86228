#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "rules/templates/context.h"
#include "rules/templates/value.h"

namespace kiln::rules::templates {

struct Call {
  std::span<const Value> arguments;
  TemplateContext& context;

  const Value& operator[](size_t i) const { return arguments[i]; }
  const std::string& String(size_t i) const { return StringOf(arguments[i]); }
};

struct Function {
  static constexpr size_t kAny = SIZE_MAX;

  std::string_view name;
  size_t arguments_min;
  size_t arguments_max;
  Value (*call)(const Call& call);  // Null for `and` and `or`, which do not evaluate all their arguments.
  size_t steps = 1;                 // What a call counts against an expansion's limit.
};

// Go's own functions, and those that Prometheus adds.
std::span<const Function> BuiltinFunctions();
std::span<const Function> PrometheusFunctions();
// Null if there is none.
const Function* FindFunction(std::string_view name);

Value ValueOfLabels(const LabelSet& labels);

// A link to `expression` in Prometheus's page, from its root.
std::string TableLink(std::string_view expression);
// Go's url.QueryEscape.
std::string QueryEscape(std::string_view text);

}  // namespace kiln::rules::templates

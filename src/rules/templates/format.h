#pragma once

#include <span>
#include <string>
#include <string_view>

#include "rules/templates/value.h"

// Go's fmt package. All of it fails above kTextBytesMax.
namespace kiln::rules::templates {

// A verb that does not fit its argument shows in the text, as in `%!d(float64=1.5)`.
std::string Sprintf(std::string_view format, std::span<const Value> arguments);
// With a space between neighbours that are both not strings.
std::string Sprint(std::span<const Value> arguments);
std::string Sprintln(std::span<const Value> arguments);

// As an action prints it.
std::string TextOf(const Value& value);

// Go's strconv.FormatFloat, for the verbs e, f and g. A negative `precision` takes the fewest digits that read back.
std::string FormatFloat(double value, char verb, int precision);

}  // namespace kiln::rules::templates

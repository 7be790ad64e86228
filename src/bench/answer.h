#pragma once

#include <map>
#include <string>
#include <string_view>

#include "model/sample.h"

namespace kiln::bench {

// The points of each series of a query's result, by the series as FormatSeries writes it.
using Answer = std::map<std::string, Samples>;

// Reads the HTTP API's body for a vector or a matrix. Throws kInternal for anything else.
Answer ParseAnswer(std::string_view json);

// Throws kInternal, naming `query`.
[[noreturn]] void FailAnswer(std::string_view query, std::string_view fault);

// Whether they agree as two sums of the same numbers must.
bool Agree(double left, double right);

// Calls FailAnswer with the first difference, if there is one.
void CompareAnswers(std::string_view query, const Answer& got, const Answer& expected);

}  // namespace kiln::bench

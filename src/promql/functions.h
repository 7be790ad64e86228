#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "compute/operations.h"

namespace kiln::promql {

// Each has the letter that stands for it in a signature.
enum class ValueType : char { kScalar = 's', kString = 't', kVector = 'v', kRangeVector = 'r' };

// As messages name it, such as "instant vector".
std::string_view TypeName(ValueType type);

// A scalar at every step. It lies in RAM whichever back end runs.
using Scalar = std::vector<double>;
struct Vector;
struct Invocation;

// A function or an aggregator.
struct Function {
  enum Trait : uint8_t {
    kAggregator = 1,  // Takes `by` or `without`, and is spelled in any case.
    kExperimental = 2,
    kKeepsName = 4,
    kReturnsScalar = 8,        // The others return an instant vector.
    kTakesLabelSelector = 16,  // Its second argument is a bare list of matchers, all of which may match nothing.
    kSorts = 32,
  };
  // An Arithmetic is applied to the two arguments, of which a missing second is 1. A CellFunction with no argument is
  // applied to the evaluation time.
  using Evaluation = std::variant<compute::WindowFunction, compute::Aggregation, compute::CellFunction,
                                  compute::Arithmetic, Vector (*)(Invocation&), Scalar (*)(Invocation&)>;

  std::string_view name;
  // A ValueType for each argument. After the last, `?` makes it optional, and `*` lets it stand any number of times.
  std::string_view signature;
  int traits = 0;
  Evaluation evaluation;
  std::string_view result;  // For docs/promql-functions.md.

  bool Has(Trait trait) const { return (traits & trait) != 0; }
  ValueType ReturnType() const { return Has(kReturnsScalar) ? ValueType::kScalar : ValueType::kVector; }
  size_t ArgumentsMin() const;
  size_t ArgumentsMax() const;
  // `index` is below ArgumentsMax().
  ValueType ArgumentType(size_t index) const;
};

std::span<const Function> AllFunctions();
// Null if there is none.
const Function* FindFunction(std::string_view name);

}  // namespace kiln::promql

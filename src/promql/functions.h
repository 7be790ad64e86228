#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "compute/operations.h"

namespace kiln::promql {

// Each has the letter that stands for it in a signature.
enum class ValueType : char { kScalar = 's', kString = 't', kVector = 'v', kRangeVector = 'r' };

// As messages name it, such as "instant vector".
std::string_view TypeName(ValueType type);

// Keeps the k largest or smallest series of each group.
enum class Ranking : uint8_t { kLargest, kSmallest };

// A function or an aggregator.
struct Function {
  enum Trait : uint8_t {
    kAggregator = 1,  // Takes `by` or `without`, and is spelled in any case.
    kExperimental = 2,
    kKeepsName = 4,
    kReturnsScalar = 8,       // The others return an instant vector.
    kTakesLabelSelector = 16  // Its second argument is a bare list of matchers, all of which may match nothing.
  };
  struct NotEvaluated {};
  using Evaluation = std::variant<NotEvaluated, compute::WindowFunction, compute::Aggregation, Ranking>;

  std::string_view name;
  // A ValueType for each argument. After the last, `?` makes it optional, and `*` lets it stand any number of times.
  std::string_view signature;
  int traits = 0;
  Evaluation evaluation;

  bool Has(Trait trait) const { return (traits & trait) != 0; }
  ValueType ReturnType() const { return Has(kReturnsScalar) ? ValueType::kScalar : ValueType::kVector; }
  size_t ArgumentsMin() const;
  size_t ArgumentsMax() const;
  // `index` is below ArgumentsMax().
  ValueType ArgumentType(size_t index) const;
  // Such as `experimental function "info"`.
  std::string Describe() const;
};

// All of PromQL 3, whether Kiln evaluates it or not.
std::span<const Function> AllFunctions();
// Null if there is none.
const Function* FindFunction(std::string_view name);

}  // namespace kiln::promql

#include "cli/limit_flags.h"

#include <fmt/format.h>

#include <optional>
#include <string>

#include "base/limits.h"

namespace kiln::cli {
namespace {

using LimitUnit = LimitFacts::Unit;

std::vector<Flag> LimitFlags(bool of_one_query) {
  std::vector<Flag> flags;
  for (const LimitFacts& facts : AllLimits()) {
    if ((facts.flag.starts_with("query") && facts.limit != Limit::kQueriesAtOnce) != of_one_query) continue;
    const uint64_t value = LimitOf(facts.limit);
    flags.push_back({std::string(facts.flag),
                     facts.unit == LimitUnit::kCount   ? "N"
                     : facts.unit == LimitUnit::kBytes ? "SIZE"
                                                       : "DURATION",
                     std::string(facts.help), value == 0 ? "" : FormatLimit(facts.limit, value)});
  }
  return flags;
}

std::optional<uint64_t> GivenLimit(const Arguments& arguments, const LimitFacts& facts) {
  if (facts.unit == LimitUnit::kCount) return arguments.Count(facts.flag, 1, facts.max);
  const bool is_size = facts.unit == LimitUnit::kBytes;
  const std::optional<uint64_t> value =
      is_size ? arguments.Bytes(facts.flag) : std::optional<uint64_t>(arguments.PositiveDuration(facts.flag));
  if ((value == 0U && facts.usual != 0) || value > facts.max) {
    arguments.Reject(facts.flag, fmt::format("a {} above zero, up to {}", is_size ? "size" : "duration",
                                             FormatLimit(facts.limit, facts.max)));
  }
  return value;
}

}  // namespace

std::vector<Flag> QueryLimitFlags() { return LimitFlags(/*of_one_query=*/true); }
std::vector<Flag> ServerLimitFlags() { return LimitFlags(/*of_one_query=*/false); }

void ApplyLimitFlags(const Arguments& arguments) {
  for (const LimitFacts& facts : AllLimits()) {
    if (const std::optional<uint64_t> value = GivenLimit(arguments, facts)) SetLimit(facts.limit, *value);
  }
}

}  // namespace kiln::cli

#include "promql/functions.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace kiln::promql {
namespace {

using compute::Aggregation;
using compute::WindowFunction;
using enum Function::Trait;

constexpr auto kFunctions = std::to_array<Function>({
    // Aggregators.
    {"sum", "v", kAggregator, Aggregation::kSum},
    {"avg", "v", kAggregator, Aggregation::kAvg},
    {"min", "v", kAggregator, Aggregation::kMin},
    {"max", "v", kAggregator, Aggregation::kMax},
    {"count", "v", kAggregator, Aggregation::kCount},
    {"topk", "sv", kAggregator | kKeepsName, Ranking::kLargest},
    {"bottomk", "sv", kAggregator | kKeepsName, Ranking::kSmallest},
    {"group", "v", kAggregator},
    {"stddev", "v", kAggregator},
    {"stdvar", "v", kAggregator},
    {"quantile", "sv", kAggregator},
    {"count_values", "tv", kAggregator},
    {"limitk", "sv", kAggregator | kKeepsName | kExperimental},
    {"limit_ratio", "sv", kAggregator | kKeepsName | kExperimental},

    // Functions of a window.
    {"sum_over_time", "r", 0, WindowFunction::kSum},
    {"avg_over_time", "r", 0, WindowFunction::kAvg},
    {"min_over_time", "r", 0, WindowFunction::kMin},
    {"max_over_time", "r", 0, WindowFunction::kMax},
    {"count_over_time", "r", 0, WindowFunction::kCount},
    {"last_over_time", "r", kKeepsName, WindowFunction::kLast},
    {"rate", "r", 0, WindowFunction::kRate},
    {"increase", "r", 0, WindowFunction::kIncrease},
    {"delta", "r", 0, WindowFunction::kDelta},
    {"first_over_time", "r", kKeepsName},
    {"absent_over_time", "r"},
    {"present_over_time", "r"},
    {"stddev_over_time", "r"},
    {"stdvar_over_time", "r"},
    {"changes", "r"},
    {"resets", "r"},
    {"deriv", "r"},
    {"idelta", "r"},
    {"irate", "r"},
    {"quantile_over_time", "sr"},
    {"predict_linear", "rs"},
    {"double_exponential_smoothing", "rss", kExperimental},
    {"mad_over_time", "r", kExperimental},
    {"ts_of_first_over_time", "r", kExperimental},
    {"ts_of_last_over_time", "r", kExperimental},
    {"ts_of_max_over_time", "r", kExperimental},
    {"ts_of_min_over_time", "r", kExperimental},

    // Functions of each value.
    {"abs", "v"},
    {"ceil", "v"},
    {"floor", "v"},
    {"sgn", "v"},
    {"sqrt", "v"},
    {"exp", "v"},
    {"ln", "v"},
    {"log2", "v"},
    {"log10", "v"},
    {"sin", "v"},
    {"cos", "v"},
    {"tan", "v"},
    {"asin", "v"},
    {"acos", "v"},
    {"atan", "v"},
    {"sinh", "v"},
    {"cosh", "v"},
    {"tanh", "v"},
    {"asinh", "v"},
    {"acosh", "v"},
    {"atanh", "v"},
    {"deg", "v"},
    {"rad", "v"},
    {"round", "vs?"},
    {"clamp", "vss"},
    {"clamp_min", "vs"},
    {"clamp_max", "vs"},

    // Time.
    {"timestamp", "v"},
    {"minute", "v?"},
    {"hour", "v?"},
    {"day_of_week", "v?"},
    {"day_of_month", "v?"},
    {"day_of_year", "v?"},
    {"days_in_month", "v?"},
    {"month", "v?"},
    {"year", "v?"},
    {"time", "", kReturnsScalar},
    {"start", "", kReturnsScalar | kExperimental},
    {"end", "", kReturnsScalar | kExperimental},
    {"step", "", kReturnsScalar | kExperimental},
    {"range", "", kReturnsScalar | kExperimental},

    // Histograms.
    {"histogram_avg", "v"},
    {"histogram_count", "v"},
    {"histogram_sum", "v"},
    {"histogram_stddev", "v"},
    {"histogram_stdvar", "v"},
    {"histogram_fraction", "ssv"},
    {"histogram_quantile", "sv"},
    {"histogram_quantiles", "vtss*", kExperimental},

    // Labels and order.
    {"label_replace", "vtttt", kKeepsName},
    {"label_join", "vttt*", kKeepsName},
    {"info", "vv?", kKeepsName | kTakesLabelSelector | kExperimental},
    {"sort", "v", kKeepsName},
    {"sort_desc", "v", kKeepsName},
    {"sort_by_label", "vt*", kKeepsName | kExperimental},
    {"sort_by_label_desc", "vt*", kKeepsName | kExperimental},

    // Scalars and conversions.
    {"absent", "v"},
    {"vector", "s"},
    {"scalar", "v", kReturnsScalar},
    {"pi", "", kReturnsScalar},
    {"min_of", "ss", kReturnsScalar | kExperimental},
    {"max_of", "ss", kReturnsScalar | kExperimental},
});

std::string_view TypesOf(std::string_view signature) { return signature.substr(0, signature.find_first_of("?*")); }

}  // namespace

std::string_view TypeName(ValueType type) {
  switch (type) {
    case ValueType::kScalar:
      return "scalar";
    case ValueType::kString:
      return "string";
    case ValueType::kVector:
      return "instant vector";
    case ValueType::kRangeVector:
      break;
  }
  return "range vector";
}

size_t Function::ArgumentsMin() const {
  const size_t types = TypesOf(signature).size();
  return types == signature.size() ? types : types - 1;
}

size_t Function::ArgumentsMax() const { return signature.ends_with('*') ? SIZE_MAX : TypesOf(signature).size(); }

ValueType Function::ArgumentType(size_t index) const {
  const std::string_view types = TypesOf(signature);
  return static_cast<ValueType>(types[std::min(index, types.size() - 1)]);
}

std::string Function::Describe() const {
  return fmt::format("{}{} \"{}\"", Has(kExperimental) ? "experimental " : "",
                     Has(kAggregator) ? "aggregator" : "function", name);
}

std::span<const Function> AllFunctions() { return kFunctions; }

const Function* FindFunction(std::string_view name) {
  for (const Function& function : kFunctions) {
    if (function.name.size() != name.size()) continue;
    if (function.Has(kAggregator) ? absl::EqualsIgnoreCase(function.name, name) : function.name == name) {
      return &function;
    }
  }
  return nullptr;
}

}  // namespace kiln::promql

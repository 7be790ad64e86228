#include "promql/functions.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>

#include "promql/builtins.h"

namespace kiln::promql {
namespace {

using compute::Aggregation;
using compute::Arithmetic;
using compute::CellFunction;
using compute::WindowFunction;
using enum Function::Trait;

constexpr auto kFunctions = std::to_array<Function>({
    // Aggregators.
    {"sum", "v", kAggregator, Aggregation::kSum, "The sum"},
    {"avg", "v", kAggregator, Aggregation::kAvg, "The mean"},
    {"min", "v", kAggregator, Aggregation::kMin, "The smallest value"},
    {"max", "v", kAggregator, Aggregation::kMax, "The largest value"},
    {"count", "v", kAggregator, Aggregation::kCount, "The number of series"},
    {"group", "v", kAggregator, Aggregation::kGroup, "1"},
    {"stddev", "v", kAggregator, builtins::Deviation, "The population's standard deviation"},
    {"stdvar", "v", kAggregator, builtins::Variance, "The population's variance"},
    {"quantile", "sv", kAggregator, builtins::Quantile, "The exact quantile, interpolated"},
    {"count_values", "tv", kAggregator, builtins::CountValues, "The number of series with each value"},
    {"topk", "sv", kAggregator | kKeepsName, builtins::TopK, "The k largest series"},
    {"bottomk", "sv", kAggregator | kKeepsName, builtins::BottomK, "The k smallest series"},
    {"limitk", "sv", kAggregator | kKeepsName | kExperimental, builtins::LimitK, "Any k series"},
    {"limit_ratio", "sv", kAggregator | kKeepsName | kExperimental, builtins::LimitRatio,
     "A share, by a hash of labels"},

    // Functions of a window.
    {"sum_over_time", "r", 0, WindowFunction::kSum, "The sum"},
    {"avg_over_time", "r", 0, WindowFunction::kAvg, "The mean"},
    {"min_over_time", "r", 0, WindowFunction::kMin, "The smallest value"},
    {"max_over_time", "r", 0, WindowFunction::kMax, "The largest value"},
    {"count_over_time", "r", 0, WindowFunction::kCount, "The number of samples"},
    {"present_over_time", "r", 0, WindowFunction::kPresent, "1"},
    {"absent_over_time", "r", 0, builtins::Absent, "1 if no series has a sample"},
    {"first_over_time", "r", kKeepsName, WindowFunction::kFirst, "The oldest value"},
    {"last_over_time", "r", kKeepsName, WindowFunction::kLast, "The newest value"},
    {"stddev_over_time", "r", 0, WindowFunction::kDeviation, "The population's standard deviation"},
    {"stdvar_over_time", "r", 0, WindowFunction::kVariance, "The population's variance"},
    {"quantile_over_time", "sr", 0, WindowFunction::kQuantile, "The exact quantile, interpolated"},
    {"rate", "r", 0, WindowFunction::kRate, "A counter's increase a second, extrapolated"},
    {"increase", "r", 0, WindowFunction::kIncrease, "A counter's increase, extrapolated"},
    {"delta", "r", 0, WindowFunction::kDelta, "A gauge's change, extrapolated"},
    {"irate", "r", 0, WindowFunction::kInstantRate, "A counter's increase a second, from the last two samples"},
    {"idelta", "r", 0, WindowFunction::kInstantDelta, "The change between the last two samples"},
    {"changes", "r", 0, WindowFunction::kChanges, "How often the value changed"},
    {"resets", "r", 0, WindowFunction::kResets, "How often the value fell"},
    {"deriv", "r", 0, WindowFunction::kSlope, "The slope a second, by least squares"},
    {"predict_linear", "rs", 0, WindowFunction::kPrediction, "The value so many seconds from now, by least squares"},
    {"double_exponential_smoothing", "rss", kExperimental, WindowFunction::kSmoothing, "Holt's linear method"},
    {"mad_over_time", "r", kExperimental, WindowFunction::kMedianDeviation, "The median absolute deviation"},
    {"ts_of_first_over_time", "r", kExperimental, WindowFunction::kFirstTime, "The time of the oldest sample"},
    {"ts_of_last_over_time", "r", kExperimental, WindowFunction::kLastTime, "The time of the newest sample"},
    {"ts_of_max_over_time", "r", kExperimental, WindowFunction::kMaxTime, "The last time of the largest value"},
    {"ts_of_min_over_time", "r", kExperimental, WindowFunction::kMinTime, "The last time of the smallest value"},

    // Functions of each value.
    {"abs", "v", 0, CellFunction::kAbs, "The absolute value"},
    {"ceil", "v", 0, CellFunction::kCeil, "Rounded up"},
    {"floor", "v", 0, CellFunction::kFloor, "Rounded down"},
    {"round", "vs?", 0, Arithmetic::kRound, "Rounded to a multiple of the scalar, or of 1"},
    {"clamp", "vss", 0, builtins::Clamp, "Held between two bounds"},
    {"clamp_min", "vs", 0, Arithmetic::kMax, "Held above a bound"},
    {"clamp_max", "vs", 0, Arithmetic::kMin, "Held below a bound"},
    {"sgn", "v", 0, CellFunction::kSign, "-1, 0 or 1"},
    {"sqrt", "v", 0, CellFunction::kSqrt, "The square root"},
    {"exp", "v", 0, CellFunction::kExp, "e to that power"},
    {"ln", "v", 0, CellFunction::kLn, "The natural logarithm"},
    {"log2", "v", 0, CellFunction::kLog2, "The logarithm to base 2"},
    {"log10", "v", 0, CellFunction::kLog10, "The logarithm to base 10"},
    {"sin", "v", 0, CellFunction::kSin, "The sine"},
    {"cos", "v", 0, CellFunction::kCos, "The cosine"},
    {"tan", "v", 0, CellFunction::kTan, "The tangent"},
    {"asin", "v", 0, CellFunction::kAsin, "The inverse sine"},
    {"acos", "v", 0, CellFunction::kAcos, "The inverse cosine"},
    {"atan", "v", 0, CellFunction::kAtan, "The inverse tangent"},
    {"sinh", "v", 0, CellFunction::kSinh, "The hyperbolic sine"},
    {"cosh", "v", 0, CellFunction::kCosh, "The hyperbolic cosine"},
    {"tanh", "v", 0, CellFunction::kTanh, "The hyperbolic tangent"},
    {"asinh", "v", 0, CellFunction::kAsinh, "The inverse hyperbolic sine"},
    {"acosh", "v", 0, CellFunction::kAcosh, "The inverse hyperbolic cosine"},
    {"atanh", "v", 0, CellFunction::kAtanh, "The inverse hyperbolic tangent"},
    {"deg", "v", 0, CellFunction::kDegrees, "Radians as degrees"},
    {"rad", "v", 0, CellFunction::kRadians, "Degrees as radians"},

    // Time.
    {"timestamp", "v", 0, builtins::Timestamp, "The time of each sample"},
    {"minute", "v?", 0, CellFunction::kMinute, "0 to 59, in UTC, of each value or of the evaluation time"},
    {"hour", "v?", 0, CellFunction::kHour, "Likewise, 0 to 23"},
    {"day_of_week", "v?", 0, CellFunction::kDayOfWeek, "Likewise, 0 (Sunday) to 6"},
    {"day_of_month", "v?", 0, CellFunction::kDayOfMonth, "Likewise, 1 to 31"},
    {"day_of_year", "v?", 0, CellFunction::kDayOfYear, "Likewise, 1 to 366"},
    {"days_in_month", "v?", 0, CellFunction::kDaysInMonth, "Likewise, 28 to 31"},
    {"month", "v?", 0, CellFunction::kMonth, "Likewise, 1 to 12"},
    {"year", "v?", 0, CellFunction::kYear, "Likewise, the year"},
    {"time", "", kReturnsScalar, builtins::Time, "The evaluation time"},
    {"start", "", kReturnsScalar | kExperimental, builtins::Start, "The query's start"},
    {"end", "", kReturnsScalar | kExperimental, builtins::End, "The query's end"},
    {"step", "", kReturnsScalar | kExperimental, builtins::Step, "The query's step; 0 in an instant query"},
    {"range", "", kReturnsScalar | kExperimental, builtins::Range, "The query's end less its start"},

    // Histograms.
    {"histogram_quantile", "sv", 0, builtins::HistogramQuantile, "A quantile of classic histograms"},
    {"histogram_quantiles", "vtss*", kExperimental, builtins::HistogramQuantiles, "Several, told apart by a label"},
    {"histogram_fraction", "ssv", 0, builtins::HistogramFraction, "The share of observations between two bounds"},
    {"histogram_avg", "v", 0, builtins::OfNativeHistograms, "Nothing: it takes only native histograms"},
    {"histogram_count", "v", 0, builtins::OfNativeHistograms, "Likewise"},
    {"histogram_sum", "v", 0, builtins::OfNativeHistograms, "Likewise"},
    {"histogram_stddev", "v", 0, builtins::OfNativeHistograms, "Likewise"},
    {"histogram_stdvar", "v", 0, builtins::OfNativeHistograms, "Likewise"},

    // Labels and order.
    {"label_replace", "vtttt", kKeepsName, builtins::LabelReplace, "A label set from a regex's match on another"},
    {"label_join", "vttt*", kKeepsName, builtins::LabelJoin, "A label set to others, joined"},
    {"info", "vv?", kKeepsName | kTakesLabelSelector | kExperimental, builtins::Info,
     "With the labels of info metrics"},
    {"sort", "v", kKeepsName | kSorts, builtins::Sort, "By value, ascending"},
    {"sort_desc", "v", kKeepsName | kSorts, builtins::SortDescending, "By value, descending"},
    {"sort_by_label", "vt*", kKeepsName | kSorts | kExperimental, builtins::SortByLabel, "By labels, in natural order"},
    {"sort_by_label_desc", "vt*", kKeepsName | kSorts | kExperimental, builtins::SortByLabelDescending, "The reverse"},

    // Scalars and conversions.
    {"absent", "v", 0, builtins::Absent, "1 if the vector is empty"},
    {"vector", "s", 0, builtins::ToVector, "A series with no labels"},
    {"scalar", "v", kReturnsScalar, builtins::ToScalar, "The value of the only series, or else NaN"},
    {"pi", "", kReturnsScalar, builtins::Pi, "3.14159..."},
    {"min_of", "ss", kReturnsScalar | kExperimental, Arithmetic::kMin, "The smaller"},
    {"max_of", "ss", kReturnsScalar | kExperimental, Arithmetic::kMax, "The larger"},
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

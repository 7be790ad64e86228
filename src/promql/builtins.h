#pragma once

#include <vector>

#include "model/matcher.h"
#include "promql/context.h"

// The functions and aggregators that are more than one operator of a back end. The table in functions.cc names them.
// They throw kExecution for arguments that they cannot take.
namespace kiln::promql::builtins {

// aggregate.cc
Vector Variance(Invocation& call);
Vector Deviation(Invocation& call);
Vector Quantile(Invocation& call);
Vector CountValues(Invocation& call);

// ranking.cc
Vector TopK(Invocation& call);
Vector BottomK(Invocation& call);
Vector LimitK(Invocation& call);
Vector LimitRatio(Invocation& call);
Vector Sort(Invocation& call);
Vector SortDescending(Invocation& call);
Vector SortByLabel(Invocation& call);
Vector SortByLabelDescending(Invocation& call);

// histograms.cc
Vector HistogramQuantile(Invocation& call);
Vector HistogramQuantiles(Invocation& call);
Vector HistogramFraction(Invocation& call);
Vector OfNativeHistograms(Invocation& call);

// label_functions.cc
Vector LabelReplace(Invocation& call);
Vector LabelJoin(Invocation& call);
Vector Absent(Invocation& call);

// info.cc. Its second vector holds the times of the samples that InfoMatchers select.
Vector Info(Invocation& call);
std::vector<Matcher> InfoMatchers(const Call& call);

// value_functions.cc
Vector Clamp(Invocation& call);
// Given a plain selector, its vector holds the times of the samples already.
Vector Timestamp(Invocation& call);
Vector ToVector(Invocation& call);
Scalar ToScalar(Invocation& call);
Scalar Time(Invocation& call);
Scalar Start(Invocation& call);
Scalar End(Invocation& call);
Scalar Step(Invocation& call);
Scalar Range(Invocation& call);
Scalar Pi(Invocation& call);

}  // namespace kiln::promql::builtins

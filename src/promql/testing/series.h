#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/batch.h"
#include "model/sample.h"
#include "promql/engine.h"

namespace kiln::promql {

// Series as plain data, for tests to write and to compare.

// With `__name__`, and no empty values. Maps compare as Prometheus orders label sets.
using LabelSet = std::map<std::string, std::string>;

struct Series {
  LabelSet labels;
  Samples samples;
};

// A query's result.
struct Answer {
  ResultType type = ResultType::kVector;
  std::string text;            // Of a string.
  std::vector<Series> series;  // In the result's order. A scalar is one without labels.
  // The warnings and infos, without their places. Each starts with its prefix, unless it CountsOmitted.
  std::set<std::string> annotations;
};

inline constexpr std::string_view kWarningPrefix = "PromQL warning: ";
inline constexpr std::string_view kInfoPrefix = "PromQL info: ";

// Whether an annotation is the one that stands for those past the tenth of a kind.
inline bool CountsOmitted(std::string_view annotation) { return annotation.ends_with(" annotations omitted"); }

std::string Describe(const LabelSet& labels);

// As one batch.
void WriteSeries(Sink& sink, std::span<const Series> series);

// Adds a sample in its place in time, unless there is one already, as the store does.
void KeepFirst(Samples& samples, int64_t time_ms, double value);

// In the result's order.
std::vector<Series> SeriesOf(const Result& result);
// Throws kInternal if an annotation is in the wrong list, or lacks its place.
Answer AnswerOf(const Result& result);

}  // namespace kiln::promql

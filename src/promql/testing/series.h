#pragma once

#include <map>
#include <span>
#include <string>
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

std::string Describe(const LabelSet& labels);

// As one batch.
void WriteSeries(Sink& sink, std::span<const Series> series);

// In the result's order.
std::vector<Series> SeriesOf(const Result& result);

}  // namespace kiln::promql

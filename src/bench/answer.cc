#include "bench/answer.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "model/labels.h"

namespace kiln::bench {
namespace {

void AddPoint(simdjson::dom::element point, Samples& samples) {
  double value = 0;
  if (!absl::SimpleAtod(std::string_view(point.at(1)), &value)) throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
  samples.Add(std::llround(static_cast<double>(point.at(0)) * 1000), value);
}

}  // namespace

Answer ParseAnswer(std::string_view json) try {
  simdjson::dom::parser parser;
  Answer answer;
  const simdjson::dom::array result = parser.parse(json.data(), json.size())["data"]["result"];
  for (const simdjson::dom::element series : result) {
    std::vector<Label> labels;
    const simdjson::dom::object metric = series["metric"];
    for (const auto [name, value] : metric) labels.push_back({name, std::string_view(value)});
    std::ranges::sort(labels);
    Samples& samples = answer[FormatSeries(labels)];
    if (simdjson::dom::array points; series["values"].get(points) == simdjson::SUCCESS) {
      for (const simdjson::dom::element point : points) AddPoint(point, samples);
    } else {
      AddPoint(series["value"], samples);
    }
  }
  return answer;
} catch (const simdjson::simdjson_error&) {
  throw Error(ErrorKind::kInternal, fmt::format("expected a query's result, but got: {}", json.substr(0, 300)));
}

void FailAnswer(std::string_view query, std::string_view fault) {
  throw Error(ErrorKind::kInternal, fmt::format("wrong answer to {}: {}", query, fault));
}

bool Agree(double left, double right) {
  return std::abs(left - right) <= 1e-9 * std::min(std::abs(left), std::abs(right));
}

void CompareAnswers(std::string_view query, const Answer& got, const Answer& expected) {
  if (expected.empty()) FailAnswer(query, "there is nothing to compare it with");
  for (const auto& [series, want] : expected) {
    const auto found = got.find(series);
    if (found == got.end()) FailAnswer(query, fmt::format("{} is missing", series));
    const Samples& have = found->second;
    if (have.times_ms != want.times_ms) {
      FailAnswer(query,
                 fmt::format("{} has points at other times: {} where {} are due", series, have.size(), want.size()));
    }
    for (size_t i = 0; i < want.size(); ++i) {
      if (Agree(have.values[i], want.values[i])) continue;
      FailAnswer(query, fmt::format("{} at {} is {}, not {}", series, FormatRfc3339(want.times_ms[i]), have.values[i],
                                    want.values[i]));
    }
  }
  if (got.size() != expected.size()) FailAnswer(query, fmt::format("{} series, not {}", got.size(), expected.size()));
}

}  // namespace kiln::bench

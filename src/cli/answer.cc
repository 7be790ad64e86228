#include "cli/answer.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/time.h"

namespace kiln::cli {
namespace {

using simdjson::dom::element;

constexpr size_t kForeignBodyBytesMax = 200;

Answer::Point ReadPoint(element pair) {
  return {std::llround(double(pair.at(0)) * kSecondMs), std::string(std::string_view(pair.at(1)))};
}

Answer::Series ReadSeries(element item, bool is_matrix) {
  Answer::Series series;
  for (const auto [name, value] : simdjson::dom::object(item["metric"])) {
    series.labels.emplace_back(name, std::string_view(value));
  }
  std::ranges::sort(series.labels);
  if (!is_matrix) series.points.push_back(ReadPoint(item["value"]));
  if (is_matrix) {
    for (const element pair : simdjson::dom::array(item["values"])) series.points.push_back(ReadPoint(pair));
  }
  return series;
}

}  // namespace

Answer ReadAnswer(const std::string& body) try {
  simdjson::dom::parser parser;
  const element root = parser.parse(body);
  const std::string_view type = root["data"]["resultType"];
  const element result = root["data"]["result"];
  Answer answer = {.is_string = type == "string"};
  if (type == "vector" || type == "matrix") {
    for (const element item : simdjson::dom::array(result)) answer.series.push_back(ReadSeries(item, type == "matrix"));
  } else {
    answer.series.push_back({.points = {ReadPoint(result)}});
  }
  for (const char* kind : {"warnings", "infos"}) {
    if (simdjson::dom::array notes; root[kind].get(notes) == simdjson::SUCCESS) {
      for (const element note : notes) answer.notes.emplace_back(std::string_view(note));
    }
  }
  return answer;
} catch (const simdjson::simdjson_error& error) {
  throw Error(ErrorKind::kBadInput, fmt::format("the server's reply is not the answer to a query: {}", error.what()));
}

std::string FailureOf(const server::Response& response) {
  simdjson::dom::parser parser;
  if (std::string_view message; parser.parse(response.body)["error"].get(message) == simdjson::SUCCESS) {
    return std::string(message);
  }
  return fmt::format("the server answered {}: {}", response.status,
                     absl::StripAsciiWhitespace(std::string_view(response.body).substr(0, kForeignBodyBytesMax)));
}

}  // namespace kiln::cli

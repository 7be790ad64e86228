#include <fmt/format.h>
#include <simdjson.h>

#include <cmath>
#include <optional>
#include <utility>

#include "ingest/exposition.h"
#include "ingest/number.h"
#include "ingest/text.h"
#include "migrate/sample_api.h"

namespace kiln::migrate {
namespace {

double ValueOf(std::string_view text) {
  const std::optional<double> value = ingest::ParseNumber(text);
  if (!value) throw Error(ErrorKind::kBadInput, fmt::format("the server sent the value {}", ingest::Excerpt(text)));
  return std::isnan(*value) ? FromBits(ingest::kPrometheusNanBits) : *value;
}

class QueryApi : public SampleApi {
 public:
  explicit QueryApi(Connection& connection) : connection_(connection) {}

  std::string_view name() const override { return "the query API"; }

  std::string Fetch(const Selector& selector, TimeRange slice) override {
    // The last two keep Thanos and VictoriaMetrics from answering without a part of their storage.
    const net::Fields form = {
        {"query", fmt::format("{}[{}ms]", SelectorText(selector), slice.max_ms - slice.min_ms + 1)},
        {"time", ApiTime(slice.max_ms)},
        {"partial_response", "false"},
        {"deny_partial_response", "1"}};
    net::Reply reply = connection_.Post("/api/v1/query", net::EncodeForm(form),
                                        {{"Content-Type", "application/x-www-form-urlencoded"}},
                                        [this](const net::Reply& answer) { return WarningOf(answer); });
    connection_.RequireSuccess(reply);
    return std::move(reply.body);
  }

  void Decode(const std::string& answer, SeriesWriter& writer) override { DecodeQueryAnswer(answer, writer); }

 private:
  // A plain selector draws a warning only if some of the server's storage did not answer.
  std::string WarningOf(const net::Reply& reply) {
    std::string_view warning;
    if (reply.body.find("\"warnings\"") == std::string::npos) return {};
    if (parser_.parse(reply.body)["warnings"].at(0).get(warning) != simdjson::SUCCESS) return {};
    return fmt::format("the server's answer may be incomplete: {}", warning);
  }

  Connection& connection_;
  simdjson::dom::parser parser_;
};

}  // namespace

void DecodeQueryAnswer(const std::string& answer, SeriesWriter& writer) try {
  simdjson::dom::parser parser;
  std::vector<Label> labels;
  for (const simdjson::dom::element series : simdjson::dom::array(parser.parse(answer)["data"]["result"])) {
    labels.clear();
    for (const auto [name, value] : simdjson::dom::object(series["metric"])) labels.push_back({name, value});
    writer.Begin(labels);
    simdjson::dom::array points;
    const bool has_histograms = series["histograms"].get(points) == simdjson::SUCCESS;
    if (has_histograms) writer.SkipHistograms(points.size());
    if (has_histograms && series["values"].error() != simdjson::SUCCESS) continue;
    for (const simdjson::dom::element point : simdjson::dom::array(series["values"])) {
      writer.Add(std::llround(double(point.at(0)) * kSecondMs), ValueOf(point.at(1)));
    }
  }
} catch (const simdjson::simdjson_error&) {
  throw Error(ErrorKind::kBadInput, "the server's answer is not that of a query: " + ingest::Excerpt(answer));
}

std::unique_ptr<SampleApi> OpenQueryApi(Connection& connection) { return std::make_unique<QueryApi>(connection); }

}  // namespace kiln::migrate

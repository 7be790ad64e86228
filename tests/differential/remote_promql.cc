#include "remote_promql.h"

#include <re2/re2.h>

#include <cstdlib>
#include <map>

#include "base/error.h"
#include "cli/answer.h"

namespace kiln::promql {

using server::HttpClient;

ingest::RemoteWriteSink SinkOf(HttpClient& client) {
  return ingest::RemoteWriteSink([&client](std::string_view body) {
    const server::Response reply = client.Post(
        "/api/v1/write", body, {{"Content-Type", "application/x-protobuf"}, {"Content-Encoding", "snappy"}});
    if (reply.status != 204) throw Error(ErrorKind::kInternal, reply.body);
  });
}

void Write(HttpClient& client, std::span<const Series> fleet, TimeRange times) {
  constexpr int64_t kSliceMs = 30 * kMinuteMs;
  ingest::RemoteWriteSink sink = SinkOf(client);
  for (int64_t from_ms = times.min_ms; from_ms <= times.max_ms; from_ms += kSliceMs) {
    std::vector<Series> slice;
    for (const auto& [labels, samples] : fleet) {
      Samples& picked = slice.emplace_back(Series{labels}).samples;
      for (size_t i = 0; i < samples.size(); ++i) {
        const int64_t time_ms = samples.times_ms[i];
        if (time_ms >= from_ms && time_ms < from_ms + kSliceMs && time_ms <= times.max_ms) {
          picked.Add(time_ms, samples.values[i]);
        }
      }
    }
    WriteSeries(sink, slice);
  }
}

Answer Ask(HttpClient& client, const Query& query) {
  static const RE2 type_field(R"x("resultType":"(\w+)")x");
  static const RE2 place(R"( \(\d+:\d+\)$)");
  static const std::map<std::string, ResultType> types = {{"scalar", ResultType::kScalar},
                                                          {"string", ResultType::kString},
                                                          {"vector", ResultType::kVector},
                                                          {"matrix", ResultType::kMatrix}};
  server::Fields form = {{"query", query.text}, {"lookback_delta", FormatDuration(query.lookback_ms)}};
  form.emplace_back(query.step_ms ? "start" : "time", FormatRfc3339(query.start_ms));
  if (query.step_ms) {
    form.insert(form.end(), {{"end", FormatRfc3339(query.end_ms)}, {"step", FormatDuration(*query.step_ms)}});
  }
  const server::Response reply = client.PostForm(query.step_ms ? "/api/v1/query_range" : "/api/v1/query", form);
  if (reply.status != 200) {
    const ErrorKind kind = reply.status >= 500 ? ErrorKind::kUnavailable : ErrorKind::kBadInput;
    throw Error(reply.status == 422 ? ErrorKind::kExecution : kind, cli::FailureOf(reply));
  }
  const cli::Answer read = cli::ReadAnswer(reply.body);
  std::string type;
  RE2::PartialMatch(reply.body, type_field, &type);
  if (read.is_string) return {types.at(type), read.series.front().points.front().value};
  Answer answer{types.at(type)};
  for (std::string note : read.notes) {
    RE2::Replace(&note, place, "");
    answer.annotations.insert(std::move(note));
  }
  for (const auto& [labels, points] : read.series) {
    Samples& samples = answer.series.emplace_back(Series{{labels.begin(), labels.end()}}).samples;
    for (const auto& [time_ms, value] : points) samples.Add(time_ms, std::strtod(value.c_str(), nullptr));
  }
  return answer;
}

}  // namespace kiln::promql

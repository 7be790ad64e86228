// `kiln doctor`, its route and its series. The rules are tested in src/doctor.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <simdjson.h>

#include "base/time.h"
#include "harness.h"
#include "model/sample.h"

namespace kiln::end_to_end {
namespace {

using testing::HasSubstr;
using testing::Not;

class DoctorTest : public testing::Test {
 protected:
  static constexpr int64_t kLongAgoMs = 1'700'000'000'000;

  // Four GPUs of a host, of which the first `idle` do nothing. `host` is JSON.
  static std::string Events(std::string_view host, TimeRange times, int idle, int64_t step_ms = kMinuteMs) {
    std::string events;
    for (int64_t time_ms = times.min_ms; time_ms <= times.max_ms; time_ms += step_ms) {
      for (int gpu = 0; gpu < 4; ++gpu) {
        events += fmt::format(R"({{"timestamp":{},"Hostname":"{}","gpu":{},"team":"{}","DCGM_FI_DEV_GPU_UTIL":{}}})"
                              "\n",
                              time_ms, host, gpu, host, gpu < idle ? 0 : 99);
      }
    }
    return events;
  }
  std::string HourOf(std::string_view host, int idle) {
    return Save(Events(host, {kLongAgoMs, kLongAgoMs + kHourMs}, idle));
  }
  std::string Save(std::string_view text) { return WriteFile(directory_.path() / std::to_string(++files_), text); }
  static void Post(Server& server, const std::string& events) {
    ASSERT_EQ(server.client().Post("/api/v1/events", events, {{"Content-Type", "application/x-ndjson"}}).status, 204);
  }

  static std::string Doctor(Words words) {
    words.insert(words.begin(), "doctor");
    const Outcome outcome = RunKiln(words);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.output;
  }
  simdjson::dom::element Diagnosis(Words words) {
    words.insert(words.end(), {"--format", "json"});
    return parser_.parse(Doctor(std::move(words)));
  }

  const TemporaryDirectory directory_;

 private:
  int files_ = 0;
  simdjson::dom::parser parser_;
};

TEST_F(DoctorTest, EverySourceGivesTheSame) {
  const std::string file = "examples/h200_workloads.csv";
  const std::string data = directory_.path() / "data";
  Server server;
  ASSERT_EQ(RunKiln({"import", file, "--data", data}).status, 0);
  ASSERT_EQ(RunKiln({"import", file, "--url", server.url()}).status, 0);
  const std::string json = Doctor({"--file", file, "--min-duration", "5s", "--format", "json"});
  EXPECT_THAT(json, HasSubstr(R"("kind":"hung","severity")"));
  for (Words words : {Words{"--data", data}, {"--url", server.url()}, {data}, {server.url(), "gpu='0'"}}) {
    words.insert(words.end(), {"--min-duration", "5s", "--format", "json"});
    EXPECT_EQ(Doctor(words), json) << words[0];
  }
  EXPECT_EQ(server.client().Get("/api/v1/doctor", {{"min_duration", "5"}, {"start", "0"}, {"end", "4e9"}}).body,
            R"({"status":"success","data":)" + json.substr(0, json.size() - 1) + "}");
  EXPECT_THAT(Doctor({file, "--min-duration", "5s"}), HasSubstr("CRITICAL hung  node-1: 0"));
  EXPECT_THAT(Doctor({server.url(), "--report", "model"}), HasSubstr("NVIDIA H200"));
}

TEST_F(DoctorTest, SelectsAmongSeveralFilesAndShowsLabelsAsText) {
  const std::string odd = HourOf(R"(<b>\u001b[2J\"\n)", 1);
  const std::string plain = HourOf("n1", 3);
  EXPECT_THAT(Doctor({"--file", odd, plain}),
              testing::AllOf(HasSubstr("on 8 GPUs"), HasSubstr("idle  n1: 0-2  (n1)"), HasSubstr(R"(<b>\x1b[2J")"),
                             Not(HasSubstr("\x1b")), HasSubstr("is an assumption")));
  const simdjson::dom::element picked = Diagnosis({odd, plain, R"({Hostname!="n1"})"});
  EXPECT_EQ(uint64_t(picked["gpus"]), 4);
  EXPECT_EQ(std::string_view(picked.at_pointer("/findings/0/gpus/0/host")), "<b>\x1b[2J\"\n");
  EXPECT_EQ(
      RunKiln({"query", std::string(std::string_view(picked.at_pointer("/findings/0/query"))), "--file", odd}).errors,
      "");
  EXPECT_THAT(Doctor({plain, "--end", std::to_string(kLongAgoMs / kSecondMs)}),
              testing::AllOf(HasSubstr("One snapshot of 4 GPUs"), Not(HasSubstr("anything"))));
  EXPECT_THAT(Doctor({plain, "--start", "-1h"}),
              testing::AllOf(HasSubstr("No GPU was seen"), HasSubstr("Cannot tell")));
}

TEST_F(DoctorTest, AServerFindsTheLastDayWithGpusAndTakesSettings) {
  const std::string config = Save("doctor_settings:\n  prices: {currency: EUR, gpu_hour: 10}\n");
  Server server({"serve", "--data", directory_.path() / "data", "--config", config});
  Post(server, Events("earlier", {kLongAgoMs - 3 * kDayMs, kLongAgoMs - 3 * kDayMs + kHourMs}, 4));
  Post(server, Events("n1", {kLongAgoMs, kLongAgoMs + kHourMs}, 1));
  Post(server, R"({"weather":1})");
  const auto price = [&](Words words) {
    words.push_back(server.url());
    const simdjson::dom::element diagnosis = Diagnosis(words);
    EXPECT_EQ(uint64_t(diagnosis["gpus"]), 4);
    return fmt::format("{:.1f} {}", double(diagnosis["totals"]["cost"]) / double(diagnosis["totals"]["gpu_hours"]),
                       std::string_view(diagnosis["totals"]["currency"]));
  };
  EXPECT_EQ(price({}), "10.0 EUR");
  EXPECT_EQ(price({"--gpu-hour-price", "3", "--watch", R"(a{b="}",c=","})", "--watch", "weather"}), "3.0 EUR");
  EXPECT_EQ(price({"--doctor-settings", Save("prices:\n  currency: £\n")}), "10.0 £");
  EXPECT_THAT(Doctor({server.url()}), testing::AllOf(HasSubstr("idle  n1: 0 "), Not(HasSubstr("assumption"))));
  EXPECT_THAT(Doctor({server.url(), "--doctor-settings", Save("min_duration: 2h")}),
              testing::AllOf(HasSubstr("No findings, but"), HasSubstr("such as --min-duration")));
}

TEST_F(DoctorTest, NamesBadParametersAndFlags) {
  Server server;
  for (const auto& [name, value] : server::Fields{{"start", "soon"},
                                                  {"start", "4e9"},
                                                  {"end", "1e17"},
                                                  {"min_duration", "0"},
                                                  {"match[]", "DCGM_FI_DEV_GPU_UTIL"},
                                                  {"selector", "{a="},
                                                  {"settings", "prizes: {}"},
                                                  {"settings", std::string(70'000, ' ')},
                                                  {"gpu_hour_price", "NaN"},
                                                  {"watch", "1 + 1"},
                                                  {"card", "abacus"},
                                                  {"target_load", "80"}}) {
    const server::Response response = server.client().PostForm("/api/v1/doctor", {{name, value}});
    EXPECT_EQ(response.status, 400) << name;
    EXPECT_THAT(response.body, HasSubstr(R"(parameter \")" + name));
  }
  EXPECT_EQ(server.client().Get("/api/v1/doctor", {{"match[]", "a='1'"}, {"selector", "b='1'"}}).status, 400);
  for (const auto& [words, message] : std::initializer_list<std::pair<Words, std::string>>{
           {{"up{a='1'}"}, "names a metric"},
           {{"up"}, "is no selector"},
           {{"--kind", "hang"}, "hung"},
           {{"--kind", "hung", "--format", "json"}, "for the table"},
           {{"--start", "-1h", "--end", "-2h"}, "--end is before --start"},
           {{"--kwh-price", "$1"}, "--kwh-price takes"},
           {{"--doctor-settings", Save("\nprices: {kWh: 1}")}, ":2:10: unknown key"}}) {
    Words all = {"doctor", "--url", server.url()};
    all.insert(all.end(), words.begin(), words.end());
    const Outcome outcome = RunKiln(all);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.errors, HasSubstr(message));
  }
}

TEST_F(DoctorTest, StoresFindingsAsSeriesUntilTheyEnd) {
  Server server({"serve", "--data", directory_.path() / "data", "--doctor-interval", "100ms", "--min-duration", "1m"});
  const auto count = [&](const char* query) { return Query(server.client(), query, Env::System().NowMs()).size(); };
  const int64_t turn_ms = Env::System().NowMs() - kMinuteMs;
  Post(server, Events("n1", {turn_ms - 5 * kMinuteMs, turn_ms}, 2, kSecondMs));
  const char* const idle = R"(kiln_doctor_finding{kind="idle",Hostname="n1",gpu=~"0|1",tenant="n1",job="kiln"})";
  ASSERT_TRUE(Eventually([&] { return count(idle) == 2; }));
  for (const char* query : {R"(kiln_doctor_findings{kind="idle"} == 1)", R"(kiln_doctor_findings{kind="hung"} == 0)",
                            R"(round(kiln_doctor_wasted_cost_per_hour{kind="idle"}) == 4)",
                            R"(kiln_doctor_cannot_tell_gpus{kind="xid"} == 4)", "kiln_doctor_pool_gpus == 4",
                            "round(kiln_doctor_pool_demand_gpus) == 2", "kiln_doctor_pool_needed_gpus == 3"}) {
    EXPECT_EQ(count(query), 1) << query;
  }
  EXPECT_THAT(server.client().Get("/api/v1/status/tiers").body, HasSubstr(R"("samples":1204,)"));
  Post(server, Events("n1", {turn_ms + kSecondMs, turn_ms + kMinuteMs}, 0, kSecondMs));
  ASSERT_TRUE(Eventually([&] { return count(R"(kiln_doctor_findings{kind="idle"} == 0)") == 1; }));
  EXPECT_EQ(count(idle), 0);
}

}  // namespace
}  // namespace kiln::end_to_end

#include "scenarios.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <csignal>
#include <thread>

#include "base/time.h"
#include "ingest/remote_write_sink.h"
#include "ingest/testing.h"
#include "model/sample.h"

namespace kiln::end_to_end {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr int64_t kStreamEndMs = kStreamStartMs + kHourMs;

Words ServeWords(const std::filesystem::path& directory, const Words& source, const Words& flags) {
  Words words = {"serve", "--data", directory / "data"};
  words.insert(words.end(), source.begin(), source.end());
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

std::string RemoteWriteOf(std::string_view events) {
  std::string request;
  ingest::RemoteWriteSink sink([&](std::string_view body) { request = body; });
  ingest::DecodeEvents(events, {.now_ms = kStreamStartMs}, sink);
  return request;
}

}  // namespace

Consuming::Consuming(const Words& source, const Words& flags)
    : words_(ServeWords(directory_.path(), source, flags)), server_(words_) {}

void Consuming::Restart(const std::function<void()>& meanwhile) {
  EXPECT_EQ(server_->Stop(SIGTERM), 0) << Log();
  meanwhile();
  server_.emplace(words_);
}

double Consuming::Metric(std::string_view start) {
  const std::string text = server_->client().Get("/metrics").body;
  std::optional<double> sum;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (line.starts_with(start)) sum = sum.value_or(0) + std::stod(std::string(line.substr(line.rfind(' '))));
  }
  return sum.value_or(-1);
}

double Consuming::Value(const std::string& query) {
  double sum = 0;
  for (const auto& [labels, points] : Query(server_->client(), query, kStreamEndMs)) {
    for (const auto& [time_ms, bits] : points) sum += std::bit_cast<double>(bits);
  }
  return sum;
}

void CheckFormatsAndDeadLetters(Broker& broker) {
  for (const char* topic : {"mixed", "other", "dead"}) broker.CreateTopic(topic, 1);
  const std::vector<stream::Message> messages = {
      {.body = R"({"slot":1,"v":1})"},
      {.body = "{\"slot\":2,\"v\":2}\n{\"slot\":", .key = "k", .headers = {{"trace", "t"}}},
      {.body = RemoteWriteOf(R"({"slot":"3","v":3})")},
      {.body = "\x01\xfe\n\x1b[2J"},
      {.body = "slot,v\n4,4\n", .headers = {{"content-type", "text/csv"}}},
      {.body = ingest::Gzip(R"({"slot":5,"v":5})")},
  };
  for (stream::Message message : messages) {
    message.time_ms = kStreamStartMs;
    broker.Send("mixed", 0, message);
  }
  broker.Send("other", 0, {.body = R"({"slot":6,"v":6})", .time_ms = kStreamStartMs});
  broker.Flush();

  Consuming kiln(broker.Flags(),
                 {"--topic", "mixed,other", "--group", "formats", "--dead-letter-topic", "dead", "--labels", "slot"});
  ASSERT_TRUE(Eventually([&] { return kiln.Metric("kiln_stream_messages_total") == 7; })) << kiln.Log();
  SeriesBits expected;
  for (int slot = 1; slot <= 6; ++slot) {
    expected[{{"__name__", "v"}, {"slot", std::to_string(slot)}}][kStreamStartMs] = BitsOf(slot);
  }
  EXPECT_EQ(Query(kiln.server().client(), "v[2h]", kStreamEndMs), expected);
  EXPECT_EQ(kiln.Metric("kiln_ingest_samples_total"), 6);
  EXPECT_EQ(kiln.Metric("kiln_stream_bad_messages_total"), 2);
  EXPECT_EQ(kiln.Metric("kiln_stream_dead_letters_total"), 2);
  EXPECT_EQ(kiln.Metric("kiln_stream_gaps_total"), 0);
  EXPECT_TRUE(Eventually([&] { return kiln.Metric(R"(kiln_stream_lag_messages{partition="0",topic="mixed"})") == 0; }));

  const std::vector<stream::Message> letters = broker.Read("dead", 0);
  ASSERT_EQ(letters.size(), 2);
  EXPECT_EQ(letters[0].body, messages[1].body);
  EXPECT_EQ(letters[0].key, "k");
  EXPECT_EQ(letters[0].time_ms, kStreamStartMs);
  EXPECT_THAT(letters[0].headers, AllOf(Contains(Pair("trace", "t")), Contains(Pair("kiln-topic", "mixed")),
                                        Contains(Pair("kiln-cause", HasSubstr("line 2")))));
  EXPECT_EQ(letters[1].body, messages[3].body);
  const std::map<std::string, std::string> headers(letters[1].headers.begin(), letters[1].headers.end());
  EXPECT_THAT(kiln.Log(), HasSubstr("bad message in topic mixed, partition 0, offset " + headers.at("kiln-offset")));

  // After an orderly stop, only what is new is read.
  kiln.Restart();
  broker.Send("mixed", 0, {.body = R"({"slot":7,"v":7})", .time_ms = kStreamStartMs});
  ASSERT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 28 && kiln.Metric("kiln_stream_messages_total") > 0; }));
  EXPECT_EQ(kiln.Metric("kiln_stream_messages_total"), 1);
  EXPECT_EQ(kiln.server().Stop(SIGTERM), 0);
}

void CheckCrashesOfKilnAndBroker(Broker& broker) {
  constexpr int kPartitions = 3;
  constexpr int64_t kBinMs = 10'000;
  constexpr int64_t kStepMs = 10;
  broker.CreateTopic("events", kPartitions);
  const TemporaryDirectory directory;
  const std::string rules = WriteFile(directory.path() / "windows.yml",
                                      "- {name: k, match: kept, by: [gpu], bin: 10s, window: 1h}\n"
                                      "- {name: d, match: dropped, by: [gpu], bin: 10s, window: 1h, drop_raw: true}\n");
  Consuming kiln(broker.Flags(), {"--topic", "events", "--live-windows", rules});

  // Each message has two events in one millisecond.
  int sent = 0;
  const auto send = [&] {
    const std::string event = fmt::format(R"({{"gpu":{},"kept":{},"dropped":{}}})", sent % kPartitions, sent, sent);
    broker.Send("events", sent % kPartitions,
                {.body = event + '\n' + event, .time_ms = kStreamStartMs + sent * kStepMs});
    ++sent;
  };
  while (sent < 3000) send();
  {
    const std::jthread sender([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(2))) send();
    });
    const auto goes_on = [&] {
      const double before = kiln.Value("count_over_time(kept[2h])");
      return Eventually([&] { return kiln.Value("count_over_time(kept[2h])") > before + 50; });
    };
    for (int round = 0; round < 3; ++round) {
      ASSERT_TRUE(goes_on()) << kiln.Log();
      if (round == 1) {
        ASSERT_EQ(kiln.server().client().Post("/api/v1/admin/flush", "").status, 204);
      }
      kiln.server().CrashAndRestart();
    }
    ASSERT_TRUE(goes_on()) << kiln.Log();
    broker.CrashAndRestart();
    // With no lag it is the producer that stands still.
    ASSERT_TRUE(goes_on()) << "lag " << kiln.Metric("kiln_stream_lag_messages") << '\n' << kiln.Log();
    kiln.server().CrashAndRestart();
    ASSERT_TRUE(goes_on()) << kiln.Log();
  }
  broker.Flush();
  ASSERT_TRUE(Eventually([&] {
    return kiln.Value("count_over_time(kept[2h])") == sent && kiln.Metric("kiln_stream_lag_messages") == 0;
  })) << kiln.Log();

  // A producer that sends a message again has made two, so what the broker holds is the truth.
  std::vector<int> held;
  for (int partition = 0; partition < kPartitions; ++partition) {
    for (const stream::Message& message : broker.Read("events", partition)) {
      held.push_back(static_cast<int>((message.time_ms - kStreamStartMs) / kStepMs));
    }
  }
  fmt::print("{} messages were sent, and the broker holds {}\n", sent, held.size());
  EXPECT_TRUE(Eventually([&] { return kiln.Value("d_count[2h]") >= 2.0 * held.size(); }));
  SeriesBits raw;
  SeriesBits bins;
  for (const int i : held) {
    const std::string gpu = std::to_string(i % kPartitions);
    const int64_t time_ms = kStreamStartMs + i * kStepMs;
    raw[{{"__name__", "kept"}, {"gpu", gpu}}][time_ms] = BitsOf(i);
    for (const auto& [name, more] : {std::pair("k_count", 2), {"d_count", 2}, {"k_sum", 2 * i}, {"d_sum", 2 * i}}) {
      uint64_t& bits = bins[{{"__name__", name}, {"gpu", gpu}}][time_ms - time_ms % kBinMs];
      bits = BitsOf(std::bit_cast<double>(bits) + more);
    }
  }
  server::HttpClient& client = kiln.server().client();
  EXPECT_TRUE(Query(client, "{__name__=~'kept|dropped'}[2h]", kStreamEndMs) == raw);
  EXPECT_EQ(Query(client, "{__name__=~'[kd]_(count|sum)'}[2h]", kStreamEndMs), bins);
}

void CheckStopAfterCrashOfBroker(Broker& broker) {
  broker.CreateTopic("last", 1);
  Consuming kiln(broker.Flags(), {"--topic", "last", "--group", "last"});
  broker.Send("last", 0, {.body = R"({"v":1})", .time_ms = kStreamStartMs});
  broker.Flush();
  ASSERT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 1; })) << kiln.Log();
  broker.Crash();
  kiln.server().process().Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return !kiln.server().process().Running(); }));
  EXPECT_EQ(kiln.server().process().Wait(), 0) << kiln.Log();
}

}  // namespace kiln::end_to_end

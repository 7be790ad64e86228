// Acknowledged means durable, and what is refused changes nothing.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <array>
#include <atomic>
#include <fstream>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/time.h"
#include "harness.h"
#include "ingest/events.h"
#include "ingest/remote_write_sink.h"
#include "model/sample.h"
#include "tiers.h"

namespace kiln::end_to_end {
namespace {

using testing::HasSubstr;

constexpr int64_t kStartMs = 1'700'000'000'000;
constexpr int64_t kEndMs = kStartMs + kDayMs;
const std::string kEverything = R"({__name__=~".+"}[100y])";

std::string Event(size_t writer, int64_t number) {
  return fmt::format(R"({{"ts": {}, "id": {}, "v": {}}})", kStartMs + number * 100, writer, number);
}

TEST(Durability, AcknowledgedConcurrentWritesSurviveCrashes) {
  Server kiln;
  std::array<std::atomic<int64_t>, 8> acknowledged = {};
  for (int64_t round = 1; round <= 4; ++round) {
    Clients clients(kiln.url());
    for (size_t writer = 0; writer < acknowledged.size(); ++writer) {
      clients.Repeat([&, writer](server::HttpClient& client) {
        const server::Response reply = client.Post("/api/v1/events", Event(writer, acknowledged[writer]));
        if (reply.status != 204) throw Error(ErrorKind::kInternal, reply.body);
        ++acknowledged[writer];
      });
    }
    // In every other round the crash is likely to fall into a flush.
    if (round % 2 == 0) clients.Repeat(Flush);
    const int64_t target = acknowledged[0] + 50;
    EXPECT_TRUE(Eventually([&] { return acknowledged[0] >= target; }));
    kiln.CrashAndRestart([&] { clients.Stop(); });

    SeriesBits stored = Query(kiln.client(), kEverything, kEndMs);
    for (size_t writer = 0; writer < acknowledged.size(); ++writer) {
      std::map<int64_t, uint64_t> expected;
      for (int64_t i = 0; i < acknowledged[writer]; ++i) expected[kStartMs + i * 100] = BitsOf(static_cast<double>(i));
      auto& samples = stored[{{"__name__", "v"}, {"id", std::to_string(writer)}}];
      samples.erase(kStartMs + acknowledged[writer] * 100);  // It was in flight, and may have made it.
      ASSERT_EQ(samples, expected) << "round " << round << ", writer " << writer;
    }
  }
}

// Flushes follow each other without a pause, so each kill falls into a seal, a spill, a merge or a purge.
TEST(Durability, KillsDuringTierMovesLoseAndRepeatNothing) {
  KILN_NEEDS_PEERS("duckdb");
  const TemporaryDirectory directory;
  const std::string data = directory.path();
  Server kiln({"serve", "--data", data, "--warm-age", "1h"});
  Writers writers;
  std::mt19937 random(1);
  // A series of `doomed` is written, and deleted once the next two are.
  std::atomic<int> written = 0;
  std::atomic<int> deleted = 0;
  const auto doomed = [](int id) -> TestSamples {
    return {{"doomed", id, kMidnightMs - kDayMs, 1}, {"doomed", id, kMidnightMs + id, 2}};
  };

  for (int round = 0; round < 8; ++round) {
    SCOPED_TRACE(round);
    std::atomic<int> flushes = 0;
    std::atomic<double> flush_seconds = 0;
    Clients clients(kiln.url());
    writers.Start(clients);
    clients.Repeat([&](server::HttpClient& client) {
      if (written - deleted > 2) {
        Delete(client, {{"match[]", fmt::format(R"(doomed{{id="{}"}})", deleted.load())}});
        ++deleted;
      }
      Write(client, doomed(written));
      ++written;
      const Stopwatch stopwatch;
      Flush(client);
      flush_seconds = stopwatch.Seconds();
      ++flushes;
    });
    ASSERT_TRUE(Eventually([&] { return flushes >= 2; }));
    std::this_thread::sleep_for(std::chrono::duration<double>(flush_seconds * (random() % 100) / 100));
    kiln.CrashAndRestart([&] {
      clients.Stop();
      const Outcome outcome = RunKiln({"verify", "--data", data});
      EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
    });

    SeriesBits found = AllSamples(kiln.client());
    Writers::ExpectIn(found, writers.acknowledged(), writers.acknowledged());
    std::erase_if(found, [](const auto& series) { return series.first[0].second == "v"; });
    SeriesBits expected;
    for (int id = deleted; id <= written; ++id) {
      const bool was_in_flight = id == written || (id == deleted && written - deleted > 2);
      if (!was_in_flight || found.contains(LabelsOf("doomed", id))) AddTo(expected, doomed(id));
    }
    ASSERT_EQ(found, expected);
  }

  const SeriesBits all = AllSamples(kiln.client());
  Write(kiln.client(), {{"makes_all_else_cold", 0, kMidnightMs + 700 * kDayMs, 1}});
  Flush(kiln.client());
  EXPECT_EQ(SamplesInParquet(data + "/cold"), all);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(data + "/cold")) {
    EXPECT_TRUE(entry.is_directory() || entry.path().extension() == ".parquet") << entry.path();
  }
}

TEST(Durability, AFullDiskRefusesWritesUntilThereIsRoom) {
  const TemporaryDirectory directory;
  const std::string disk = directory.path();
  const Words on_a_small_disk = {"unshare", "-Urm", "sh", "-c", R"(mount -t tmpfs -o size=4m none "$0" && exec "$@")",
                                 disk};
  Words probe = on_a_small_disk;
  probe.insert(probe.begin(), "env");
  probe.emplace_back("true");
  if (ChildProcess(probe).Wait() != 0) GTEST_SKIP() << "needs `unshare` and user namespaces, to mount a small disk";
  Server kiln({"serve", "--data", disk + "/data"}, {}, on_a_small_disk);
  const std::string seen_from_outside = fmt::format("/proc/{}/root{}", kiln.process().pid(), disk);

  SeriesBits stored;
  const auto offer = [&](int id) {
    TestSamples samples;
    for (int i = 0; i < 2000; ++i) samples.push_back({"v", id, kMidnightMs + i * 10 * kMinuteMs, i * 0.37});
    server::Response reply = Send(kiln.client(), samples);
    if (reply.status == 204) AddTo(stored, samples);
    return reply;
  };
  ASSERT_EQ(offer(0).status, 204);
  Flush(kiln.client());
  ASSERT_EQ(offer(1).status, 204);
  std::ofstream(seen_from_outside + "/filler") << std::string(4 << 20, 'x');

  for (const int id : {2, 3}) {
    const server::Response refused = offer(id);
    EXPECT_EQ(refused.status, 503);
    EXPECT_THAT(refused.body, HasSubstr("No space left"));
    EXPECT_EQ(kiln.client().Post("/api/v1/admin/flush", "").status, 503);
    EXPECT_EQ(AllSamples(kiln.client()), stored);
  }

  std::filesystem::remove(seen_from_outside + "/filler");
  EXPECT_TRUE(Eventually([&] { return offer(4).status == 204; }));
  Flush(kiln.client());
  EXPECT_EQ(AllSamples(kiln.client()), stored);
}

TEST(Durability, AFailingDiskIsA503AndLosesNothingAcknowledged) {
  Server kiln;
  ASSERT_EQ(kiln.client().Post("/api/v1/events", Event(0, 1)).status, 204);
  const SeriesBits before = Query(kiln.client(), kEverything, kEndMs);
  const rlimit no_growth = {1, RLIM_INFINITY};
  ASSERT_EQ(prlimit(kiln.process().pid(), RLIMIT_FSIZE, &no_growth, nullptr), 0);

  const server::Response refused = kiln.client().Post("/api/v1/events", Event(0, 2));
  EXPECT_EQ(refused.status, 503);
  EXPECT_THAT(refused.body, HasSubstr("File too large"));
  EXPECT_EQ(Query(kiln.client(), "v[1d]", kStartMs + 100), before);

  kiln.CrashAndRestart();
  EXPECT_EQ(Query(kiln.client(), kEverything, kEndMs), before);

  // It also recovers without a restart.
  ASSERT_EQ(prlimit(kiln.process().pid(), RLIMIT_FSIZE, &no_growth, nullptr), 0);
  EXPECT_EQ(kiln.client().Post("/api/v1/events", Event(0, 2)).status, 503);
  EXPECT_EQ(kiln.client().Post("/api/v1/admin/flush", "").status, 503);
  const rlimit no_limit = {RLIM_INFINITY, RLIM_INFINITY};
  ASSERT_EQ(prlimit(kiln.process().pid(), RLIMIT_FSIZE, &no_limit, nullptr), 0);
  EXPECT_TRUE(Eventually([&] { return kiln.client().Post("/api/v1/events", Event(0, 3)).status == 204; }));
  kiln.CrashAndRestart();
  EXPECT_THAT(Query(kiln.client(), kEverything, kEndMs)[LabelsOf("v", 0)],
              testing::ElementsAre(testing::Key(kStartMs + 100), testing::Key(kStartMs + 300)));
}

TEST(Durability, MalformedRequestsAreNamedAndChangeNothing) {
  Server kiln;
  ASSERT_EQ(kiln.client().Post("/api/v1/events", Event(0, 1)).status, 204);
  const SeriesBits before = Query(kiln.client(), kEverything, kEndMs);
  std::string remote_write;
  ingest::RemoteWriteSink encoder([&](std::string_view body) { remote_write = body; });
  ingest::DecodeEvents(Event(1, 1), {}, encoder);

  struct Case {
    std::string route;
    std::string type;
    std::string body;
    std::string cause;
  };
  const std::string form = "application/x-www-form-urlencoded";
  for (const auto& [route, type, body, cause] : std::vector<Case>{
           {"events", "application/x-ndjson", R"({"ts": 1, "v": )", "line 1"},
           {"events", "application/x-ndjson", R"({"ts": "noon", "v": 1})", "noon"},
           {"events", "application/x-ndjson", "{\"v\": 1, \"host\": \"\xff\"}", "UTF-8"},
           {"events", "application/json", std::string(100'000, '['), "line 1"},
           {"events", "text/csv", "ts,v\n\"1,2\n", "quot"},
           {"events", "text/csv", "\x1f\x8b\x08 cut short", "gzip"},
           {"write", "application/x-protobuf", "not snappy", "nappy"},
           {"write", "application/x-protobuf", remote_write.substr(0, remote_write.size() - 3), "nappy"},
           {"write", "application/x-protobuf", "\x02\x04\x0a\x7f", "protobuf"},
           {"query", form, "query=sum(v", "parse error"},
           {"query", form, R"(query=v{id=~"("})", "missing )"},
           {"query", form, "query=" + std::string(30'000, '(') + "1" + std::string(30'000, ')'), "deep"},
           {"query", form, "query=nonesuch(v)", "nonesuch"},
       }) {
    const server::Response reply = kiln.client().Post("/api/v1/" + route, body, {{"Content-Type", type}});
    EXPECT_EQ(reply.status, 400) << reply.body;
    EXPECT_THAT(reply.body, HasSubstr(cause));
  }
  EXPECT_EQ(Query(kiln.client(), kEverything, kEndMs), before);
  kiln.CrashAndRestart();
  EXPECT_EQ(Query(kiln.client(), kEverything, kEndMs), before);
}

TEST(Durability, DamagedRequestsNeverFailTheServer) {
  Server kiln;
  ASSERT_EQ(kiln.client().Post("/api/v1/events", R"({"ts": 5, "kept": 1})").status, 204);
  const SeriesBits before = Query(kiln.client(), "kept[1d]", kHourMs);
  server::Fields requests = {
      {"events", Event(1, 2) + "\n" + Event(2, 3)},
      {"events", "ts,host,v\n1700000000,\"a\",1.5\n"},
      {"query_range",
       "query=topk(2,sum by(id)(rate(v{id=~'1|2'}[5m] offset 1m)))/2&start=1700000000&end=1700000900&step=15"},
      {"series", "match[]={id!='0',__name__='v'}&start=1&end=1800000000&limit=3"},
  };
  ingest::RemoteWriteSink encoder([&](std::string_view body) { requests.emplace_back("write", body); });
  ingest::DecodeEvents(Event(3, 4), {}, encoder);

  std::mt19937 random(1);
  for (size_t round = 0; round < 1500; ++round) {
    auto [route, body] = requests[round % requests.size()];
    const char replacement = random() % 2 == 0 ? static_cast<char>(random()) : body[random() % body.size()];
    const size_t place = random() % body.size();
    const size_t removed = random() % 2;
    body.replace(place, removed, random() % 8 == 0 ? 9 : 1, replacement);
    const server::Response reply = kiln.client().Post("/api/v1/" + route, body, {{"Content-Type", ""}});
    ASSERT_LT(reply.status, 500) << testing::PrintToString(body) << ": " << reply.body;
  }
  kiln.CrashAndRestart();
  EXPECT_EQ(Query(kiln.client(), "kept[1d]", kHourMs), before);
}

}  // namespace
}  // namespace kiln::end_to_end

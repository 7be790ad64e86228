#include "agent/pusher.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <random>
#include <set>

#include "agent/exposition.h"
#include "agent/series.h"
#include "base/expect_error.h"
#include "base/faulty_env.h"
#include "base/test_peers.h"
#include "ingest/remote_write.h"
#include "ingest/testing.h"
#include "model/sample.h"
#include "net/test_server.h"

namespace kiln::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<std::string> Drain(Spool& spool) {
  std::vector<std::string> bodies;
  while (const std::optional<Spool::Item> item = spool.Oldest()) {
    bodies.push_back(item->parcel.body);
    spool.Remove(item->number);
  }
  return bodies;
}

TEST(Spool, KeepsItsOrderThroughPowerCuts) {
  std::mt19937_64 random(1);
  for (int run = 0; run < 50; ++run) {
    FaultyEnv env;
    std::deque<std::string> unsent;
    int next = 0;
    for (int life = 0; life < 4; ++life, env.CutPower(random)) {
      Spool spool(env, "/spool", 1 << 20);
      for (int step = random() % 20; step > 0; --step) {
        if (random() % 3 > 0) {
          spool.Add({unsent.emplace_back(fmt::format("{:04}{}", next++, std::string(random() % 9000, 'x'))), 1});
        } else if (const std::optional<Spool::Item> item = spool.Oldest()) {
          // One that was sent may come back after a cut, but none may be passed over.
          ASSERT_TRUE(unsent.empty() || item->parcel.body <= unsent.front());
          if (!unsent.empty() && item->parcel.body == unsent.front()) unsent.pop_front();
          spool.Remove(item->number);
        }
      }
    }
    Spool spool(env, "/spool", 1 << 20);
    const std::vector<std::string> bodies = Drain(spool);
    EXPECT_TRUE(std::ranges::is_sorted(bodies) && std::ranges::includes(bodies, unsent));
    EXPECT_EQ(spool.status().bytes, 0U);
  }
}

TEST(Spool, DropsAndCountsOnlyTheOldestWhenFull) {
  FaultyEnv env;
  Spool spool(env, "/spool", 3 * 4096);
  for (const char* body : {"a", "b", "c"}) spool.Add({body, 10});
  EXPECT_EQ(spool.status().dropped_samples, 0U);
  spool.Add({std::string(5000, 'd'), 10});
  EXPECT_EQ(spool.status().dropped_samples, 20U);
  EXPECT_THAT(Drain(spool), ElementsAre("c", std::string(5000, 'd')));
  EXPECT_THAT(env.List("/spool"), ::testing::IsSubsetOf({"LOCK"}));
}

TEST(Spool, UsesBoundedRamWhileTheDiskFails) {
  FaultyEnv env;
  Spool spool(env, "/spool", 1 << 30);
  spool.Add({"first", 1});
  env.FailBelow("/spool");
  const std::string large(3 << 20, 'x');
  for (const char* end : {"1", "2", "3"}) spool.Add({large + end, 7});
  env.FailBelow("");
  EXPECT_EQ(spool.status().dropped_samples, 7U);
  EXPECT_TRUE(Drain(spool) == (std::vector<std::string>{"first", large + "2", large + "3"}));
}

TEST(Spool, PassesOverDamageAndIsForOneProcess) {
  const TemporaryDirectory directory;
  {
    Spool spool(Env::System(), directory.path(), 1 << 20);
    for (const char* body : {"a", "b", "c", "d"}) spool.Add({body, 1});
    EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { const Spool other(Env::System(), directory.path(), 1); }),
                HasSubstr("in use"));
  }
  std::filesystem::resize_file(directory.path() / "0000000001.request", 0);
  std::fstream(directory.path() / "0000000003.request").seekp(-1, std::ios::end) << 'x';
  Spool spool(Env::System(), directory.path(), 1 << 20);
  EXPECT_THAT(Drain(spool), ElementsAre("b", "d"));
  EXPECT_EQ(spool.status().damaged_files, 2U);
}

TEST(Spool, ReadsTheFirstFormat) {
  const TemporaryDirectory directory;
  std::filesystem::copy("src/agent/testdata/format-1", directory.path());
  Spool spool(Env::System(), directory.path(), 1 << 20);
  const Parcel parcel = spool.Oldest().value().parcel;
  ingest::RecordingSink sink;
  ingest::DecodeRemoteWrite(parcel.body, ingest::RemoteWriteVersion::kOne, sink);
  EXPECT_EQ(sink.lines.size(), parcel.samples);
  EXPECT_THAT(sink.lines, ::testing::Contains(::testing::ContainsRegex("^DCGM_FI_DEV_POWER_USAGE.*\\} 80 @")));
}

class PusherTest : public ::testing::Test {
 protected:
  static constexpr int kSilence = 0;
  static constexpr double kPoison = -1;

  void Start(PusherOptions options = {.flush_ms = 5, .pause_ms_max = 10}) {
    pusher_.reset();
    spool_.emplace(env_, "/spool", 1 << 30);
    pusher_.emplace(*destination_, *spool_, options);
  }

  // One reading of eight cards.
  void Push(int64_t time_ms, double value = 1) {
    Batch batch;
    for (int gpu = 0; gpu < 8; ++gpu) {
      AddEvent({LabelKeyOf({{"gpu", std::to_string(gpu)}}), {{"util", value}, {"gone", StaleMarker()}}}, time_ms,
               batch);
    }
    written_.Write(batch);
    pusher_->Write(batch);
  }

  void AwaitSpooled(uint64_t parcels) {
    ASSERT_TRUE(Eventually([&] { return spool_->status().parcels >= parcels; }));
  }

  std::set<std::string> Received() {
    const std::lock_guard lock(mutex_);
    return {received_.lines.begin(), received_.lines.end()};
  }
  bool AllArrives() {
    return Eventually([&] { return Received() == std::set(written_.lines.begin(), written_.lines.end()); });
  }

  std::string Answer(const net::TestServer::Request& request) {
    const int status = status_;
    if (status == kSilence) return "";
    if (status != 204) return net::TestServer::Answer(status, "no", {{"Location", "/login"}});
    ingest::RecordingSink sink;
    ingest::DecodeRemoteWrite(request.body, ingest::RemoteWriteVersion::kOne, sink);
    if (sink.lines.front().find("} -1 @") != std::string::npos) return net::TestServer::Answer(500, "ouch");
    const std::lock_guard lock(mutex_);
    received_.lines.insert(received_.lines.end(), sink.lines.begin(), sink.lines.end());
    return net::TestServer::Answer(204, "");
  }

  std::atomic<int> status_ = 204;
  std::mutex mutex_;
  ingest::RecordingSink written_;
  ingest::RecordingSink received_;
  net::TestServer server_{[this](const net::TestServer::Request& request) { return Answer(request); }};
  std::unique_ptr<Destination> destination_ = OpenHttpDestination(*net::Url::Parse(server_.url() + "/kiln/"), {});
  FaultyEnv env_;
  std::optional<Spool> spool_;
  std::optional<Pusher> pusher_;
};

TEST_F(PusherTest, AMinuteOfReadingsOutlastsAnOutageAndARestart) {
  status_ = 503;
  Start();
  for (int tick = 0; tick < 600; ++tick) {
    Push(tick * 100, tick);
    if (tick % 100 == 0) AwaitSpooled(tick / 100 + 1);
  }
  EXPECT_FALSE(pusher_->Stop());
  status_ = 204;
  Start({.flush_ms = 5, .catch_up_ms = kHourMs});
  Push(60'000);
  ASSERT_TRUE(AllArrives());
  EXPECT_TRUE(Eventually([&] { return spool_->status().parcels == 0; }));
  EXPECT_THAT(received_.lines.front(), ::testing::EndsWith("@0"));
  EXPECT_EQ(server_.requests().back().target, "/kiln/api/v1/write");
}

TEST_F(PusherTest, KeepsWhatMayYetBeTaken) {
  Start();
  int64_t time_ms = 0;
  for (const int status : {302, 401, 403, 404, 429, 500, 502}) {
    status_ = status;
    const size_t requests = server_.requests().size();
    Push(++time_ms);
    ASSERT_TRUE(Eventually([&] { return server_.requests().size() >= requests + 3; })) << status;
  }
  status_ = 204;
  EXPECT_TRUE(AllArrives());
  EXPECT_EQ(pusher_->totals().refused_samples, 0U);
}

TEST_F(PusherTest, NeitherARefusedRequestNorAPoisonousOneHoldsOthersUp) {
  status_ = 400;
  Start();
  Push(1);
  ASSERT_TRUE(Eventually([&] { return pusher_->totals().refused_samples >= 16 && spool_->status().parcels == 0; }));
  EXPECT_TRUE(pusher_->Stop());
  status_ = 204;
  Start();
  Push(2, kPoison);
  AwaitSpooled(1);
  written_.lines.clear();
  Push(3);
  EXPECT_TRUE(AllArrives());
}

TEST_F(PusherTest, SpoolsWhileTheServerIsSilent) {
  status_ = kSilence;
  Start({.flush_ms = 5, .stop_ms = 10});
  Push(1);
  AwaitSpooled(1);
  Push(2);
  EXPECT_FALSE(pusher_->Stop());
  status_ = 204;
  Start();
  EXPECT_TRUE(AllArrives());
}

TEST_F(PusherTest, StopSendsWhatIsGathered) {
  Start({.flush_ms = kHourMs, .stop_ms = kMinuteMs});
  Push(1);
  EXPECT_TRUE(pusher_->Stop());
  EXPECT_EQ(Received().size(), 16U);
  EXPECT_EQ(pusher_->totals().sent_samples, 16U);
}

TEST(AgentExposition, GroupsFamiliesAndEscapesValues) {
  Batch batch;
  AddEvent({LabelKeyOf({{"a", "x\"\\\n"}}), {{"DCGM_FI_DEV_FB_TOTAL", 8}, {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", 0}}}, 1,
           batch);
  AddEvent({"", {{"DCGM_FI_DEV_FB_TOTAL", 0.5}}}, 1, batch);
  EXPECT_EQ(ExpositionOf(batch), R"(# TYPE DCGM_FI_DEV_ECC_DBE_VOL_TOTAL counter
DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{a="x\"\\\n"} 0
# TYPE DCGM_FI_DEV_FB_TOTAL gauge
DCGM_FI_DEV_FB_TOTAL{a="x\"\\\n"} 8
DCGM_FI_DEV_FB_TOTAL 0.5
)");
}

}  // namespace
}  // namespace kiln::agent

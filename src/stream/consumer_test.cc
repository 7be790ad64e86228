#include "stream/consumer.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/test_peers.h"
#include "ingest/limits.h"
#include "model/partial_write.h"
#include "stream/leveller.h"

namespace kiln::stream {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

// A broker and a store, as a test arranges them. Each event's value is its id.
struct Scene : DeliverySink, DeadLetters {
  struct Log {
    std::vector<Message> messages;
    size_t next = 0;
    size_t acknowledged = 0;
    bool is_behind = false;
    std::set<uint64_t> delivered;
  };

  explicit Scene(size_t partitions = 1) : logs(partitions) {}

  void Add(size_t partition, std::string body, int64_t time_ms = 0) {
    const std::lock_guard lock(mutex);
    std::vector<Message>& messages = logs[partition].messages;
    messages.push_back({.body = std::move(body), .time_ms = time_ms, .position = {.low = messages.size()}});
  }

  // Counts as live windows do.
  void Deliver(const Batch& batch, const Deliveries& deliveries) override {
    const std::lock_guard lock(mutex);
    ++attempts;
    before_write(batch);
    largest_batch = std::max(largest_batch, batch.samples());
    size_t event = 0;
    for (const Deliveries::Message& message : deliveries.messages) {
      const std::string name(deliveries.streams[message.stream]);
      const auto [last, is_first] = positions.emplace(name, message.position);
      const bool counts = is_first || message.position > last->second;
      last->second = std::max(last->second, message.position);
      logs[std::stoi(name)].delivered.insert(message.position.low);
      for (; event < message.events_end; ++event) {
        if (counts) counted.push_back(static_cast<int>(batch.field_values[batch.event_ends[event] - 1]));
      }
    }
    EXPECT_EQ(event, batch.events());
    after_write();
  }

  void Send(const Message& letter) override {
    const std::lock_guard lock(mutex);
    letters.push_back(letter);
  }
  bool Await(std::chrono::milliseconds timeout) override {
    if (!takes_letters) std::this_thread::sleep_for(timeout / 10);
    ++letter_waits;
    return takes_letters;
  }

  template <typename Read>
  auto Locked(const Read& read) {
    const std::lock_guard lock(mutex);
    return read();
  }
  bool IsAllAcknowledged() {
    const std::lock_guard lock(mutex);
    return std::ranges::all_of(logs, [](const Log& log) { return log.acknowledged == log.messages.size(); });
  }

  std::mutex mutex;
  std::vector<Log> logs;
  std::function<void(const Batch&)> before_write = [](const Batch&) {};
  std::function<void()> after_write = [] {};
  std::function<void(const Log&, size_t offset)> on_acknowledge = [](const Log&, size_t) {};
  std::map<std::string, StreamPosition> positions;
  std::vector<int> counted;
  std::vector<Message> letters;
  size_t largest_batch = 0;
  std::atomic<int> attempts = 0;
  std::atomic<int> serves = 0;
  std::atomic<int> letter_waits = 0;
  std::atomic<bool> takes_letters = true;
};

class ScriptedPartition : public Partition {
 public:
  ScriptedPartition(Scene& scene, int32_t number)
      : Partition("t", number), scene_(scene), log_(scene.logs[number]), name_(std::to_string(number)) {
    const std::lock_guard lock(scene_.mutex);
    log_.next = log_.acknowledged;
  }

  std::string Offset(StreamPosition position) const override { return std::to_string(position.low); }
  const Message* Peek() override {
    const std::lock_guard lock(scene_.mutex);
    if (!head_ && log_.next < log_.messages.size()) head_ = log_.messages[log_.next++];
    return head_ ? &*head_ : nullptr;
  }
  Message Take() override { return *std::exchange(head_, std::nullopt); }
  bool IsBehind() override {
    return scene_.Locked([&] { return log_.is_behind; });
  }
  const std::string& StreamName() const override { return name_; }
  void Acknowledge(const Message& message) override {
    const std::lock_guard lock(scene_.mutex);
    scene_.on_acknowledge(log_, message.position.low);
    log_.acknowledged = message.position.low + 1;
  }

 private:
  Scene& scene_;
  Scene::Log& log_;
  const std::string name_;
  std::optional<Message> head_;
};

class ScriptedSource : public Source {
 public:
  explicit ScriptedSource(Scene& scene) : scene_(scene) {
    for (size_t i = 0; i < scene.logs.size(); ++i) partitions_.push_back(std::make_shared<ScriptedPartition>(scene, i));
  }
  void Serve() override { ++scene_.serves; }
  std::span<const std::shared_ptr<Partition>> partitions() const override { return partitions_; }
  DeadLetters* dead_letters() override { return &scene_; }
  void Close() override {}

 private:
  Scene& scene_;
  std::vector<std::shared_ptr<Partition>> partitions_;
};

struct Running {
  Running(Scene& scene, const ConsumerOptions& options = {}) {
    auto source = std::make_unique<ScriptedSource>(scene);
    shared = source->shared();
    consumer.emplace(std::move(source), scene, options);
  }
  std::shared_ptr<Shared> shared;
  std::optional<Consumer> consumer;
};

std::string EventsFrom(int first, int count = 1) {
  std::string text;
  for (int id = first; id < first + count; ++id) text += fmt::format("{{\"v\":{}}}\n", id);
  return text;
}

std::vector<int> IdsBelow(int count) {
  std::vector<int> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

void RefuseWrite(const Batch& /*batch*/) { throw Error(ErrorKind::kUnavailable, "the disk is full"); }

TEST(Consumer, CountsEachEventOnceThroughRefusalsRestartsAndLostAcknowledgements) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Scene scene(1 + random() % 4);
    int events = 0;
    for (int i = 0; i < 300; ++i) {
      const int count = static_cast<int>(1 + random() % 5);
      scene.Add(random() % scene.logs.size(), EventsFrom(events, count) + (i % 50 == 0 ? "oops" : ""), random() % 5000);
      events += count;
    }
    const auto fail_sometimes = [faults = std::mt19937_64(seed)](auto&&...) mutable {
      if (faults() % 16 == 0) RefuseWrite({});
    };
    scene.before_write = fail_sometimes;
    scene.after_write = fail_sometimes;
    scene.on_acknowledge = [](const Scene::Log& log, size_t offset) {
      EXPECT_EQ(static_cast<size_t>(std::distance(log.delivered.begin(), log.delivered.upper_bound(offset))),
                offset + 1);
    };
    for (int run = 0; run < 4; ++run) {
      const int attempts = scene.attempts + static_cast<int>(random() % 6);
      {
        const Running running(scene, {.batch_bytes = 1 + random() % 8000});
        ASSERT_TRUE(Eventually([&] { return (run < 3 && scene.attempts > attempts) || scene.IsAllAcknowledged(); }));
      }
      for (Scene::Log& log : scene.logs) log.acknowledged -= random() % (log.acknowledged + 1);
    }
    std::ranges::sort(scene.counted);
    EXPECT_EQ(scene.counted, IdsBelow(events));
  }
}

TEST(Consumer, PausesInTheGroupWithTwoMicroBatchesWhileTheStoreRefuses) {
  Scene scene;
  for (int id = 0; id < 100; ++id) scene.Add(0, EventsFrom(id) + std::string(10'000, ' '));
  scene.before_write = RefuseWrite;
  const Running running(scene, {.batch_bytes = 30'000});
  ASSERT_TRUE(Eventually([&] { return scene.attempts >= 4; }));
  const int serves = scene.serves;
  ASSERT_TRUE(Eventually([&] { return scene.serves > serves + 1; }));
  EXPECT_LE(scene.Locked([&] { return scene.logs[0].next; }), 7);
  EXPECT_EQ(scene.Locked([&] { return scene.logs[0].acknowledged; }), 0);
  EXPECT_THAT(running.shared->metrics.Text(),
              AllOf(HasSubstr("\nkiln_stream_paused 1\n"), HasSubstr("\nkiln_stream_pauses_total 1\n")));

  scene.Locked([&] { scene.before_write = [](const Batch&) {}; });
  ASSERT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
  EXPECT_EQ(scene.counted, IdsBelow(100));
  EXPECT_FALSE(running.shared->metrics.is_paused);
}

TEST(Consumer, GathersMessagesAndStoresThemWhenStopped) {
  Scene scene;
  for (int id = 0; id < 500; ++id) scene.Add(0, EventsFrom(id));
  uint64_t samples = 0;
  Running running(scene, {.batch_wait = std::chrono::hours(1),
                          .on_stored = [&](const ingest::Report& report) { samples += report.samples; }});
  ASSERT_TRUE(Eventually([&] { return scene.Locked([&] { return scene.logs[0].next == 500; }); }));
  EXPECT_EQ(scene.attempts, 0);
  running.consumer.reset();
  EXPECT_EQ(scene.attempts, 1);
  EXPECT_EQ(samples, 500);
  EXPECT_TRUE(scene.IsAllAcknowledged());
}

TEST(Consumer, TriesOtherSizesOnABacklog) {
  constexpr int kMessages = 3000;
  Scene scene;
  for (int id = 0; id < kMessages; ++id) scene.Add(0, EventsFrom(id) + std::string(32 << 10, ' '));
  tuning::BatchTuner tuner(tuning::Knob::kStreamBatchBytes);
  {
    const Running running(scene, {.batch_wait = std::chrono::hours(1), .batch_tuner = &tuner});
    ASSERT_TRUE(Eventually([&] { return scene.Locked([&] { return scene.logs[0].next == kMessages; }); }));
  }
  EXPECT_EQ(scene.counted, IdsBelow(kMessages));
  EXPECT_GT(tuner.choice().trial_runs, 0);
}

TEST(Consumer, WritesAHugeMessageInPartsThatEachCountOnce) {
  constexpr int kEvents = 2 * ingest::kBatchSamples + 100;
  Scene scene;
  scene.Add(0, EventsFrom(0, kEvents));
  scene.Add(0, EventsFrom(kEvents));
  scene.before_write = [&](const Batch& batch) {
    if (scene.attempts > 1) RefuseWrite(batch);
  };
  {
    const Running running(scene);
    ASSERT_TRUE(Eventually([&] { return scene.attempts > 1; }));
  }
  EXPECT_EQ(scene.counted.size(), ingest::kBatchSamples);
  EXPECT_EQ(scene.logs[0].acknowledged, 0);

  scene.before_write = [](const Batch&) {};
  const Running running(scene);
  ASSERT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
  EXPECT_TRUE(scene.counted == IdsBelow(kEvents + 1));
  EXPECT_EQ(scene.largest_batch, ingest::kBatchSamples);
}

TEST(Consumer, KeepsTheGoodEventsOfABadMessageAndAcknowledgesAfterItsDeadLetter) {
  Scene scene(2);
  scene.Add(1, EventsFrom(0));
  scene.Add(1, EventsFrom(1) + "{oops\n" + EventsFrom(2), 77);
  scene.logs[1].messages[1].headers = {{"trace", "a"}, {"kiln-offset", "stale"}};
  scene.Add(1, "");
  scene.takes_letters = false;
  const Running running(scene, {.dead_letter_wait = std::chrono::hours(1)});
  ASSERT_TRUE(Eventually([&] { return scene.letter_waits > 2; }));
  EXPECT_LE(scene.Locked([&] { return scene.logs[1].acknowledged; }), 1);
  scene.takes_letters = true;
  ASSERT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
  EXPECT_EQ(scene.counted, IdsBelow(3));
  EXPECT_EQ(running.shared->metrics.bad_messages, 1);
  ASSERT_EQ(scene.letters.size(), 1);
  EXPECT_EQ(scene.letters[0].body, scene.logs[1].messages[1].body);
  EXPECT_EQ(scene.letters[0].time_ms, 77);
  EXPECT_THAT(scene.letters[0].headers,
              ElementsAre(Pair("trace", "a"), Pair("kiln-cause", HasSubstr("rejected 1; line 2")),
                          Pair("kiln-topic", "t"), Pair("kiln-partition", "1"), Pair("kiln-offset", "1")));
}

TEST(Consumer, GoesOnWhenDeadLettersAreNeverAnsweredAndDoesNotFloodTheLog) {
  Scene scene;
  for (int id = 0; id < 200; ++id) scene.Add(0, EventsFrom(id) + "oops");
  scene.takes_letters = false;
  ::testing::internal::CaptureStderr();
  {
    const Running running(scene, {.batch_bytes = 1, .dead_letter_wait = std::chrono::milliseconds(50)});
    EXPECT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
    EXPECT_EQ(running.shared->metrics.bad_messages, 200);
  }
  const std::string log = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, AllOf(HasSubstr("topic t, partition 0, offset 9: "), HasSubstr("does not answer")));
  EXPECT_EQ(std::ranges::count(log, '\n'), 12);
  EXPECT_EQ(scene.counted, IdsBelow(200));
  EXPECT_EQ(scene.letters.size(), 200);
}

TEST(Consumer, SinglesOutAMessageThatTheStoreWillNeverTake) {
  Scene scene;
  for (int id = 0; id < 20; ++id) scene.Add(0, EventsFrom(id));
  scene.before_write = [](const Batch& batch) {
    if (std::ranges::count(batch.field_values, 13) > 0) throw Error(ErrorKind::kLimitExceeded, "unlucky");
  };
  const Running running(scene);
  ASSERT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
  std::vector<int> expected = IdsBelow(20);
  std::erase(expected, 13);
  EXPECT_EQ(scene.counted, expected);
  ASSERT_EQ(scene.letters.size(), 1);
  EXPECT_THAT(scene.letters[0].headers,
              ::testing::IsSupersetOf({Pair("kiln-cause", "unlucky"), Pair("kiln-offset", "13")}));
}

TEST(Consumer, WaitsOutALimitThatLiftsAndMakesDeadLettersOfWhatOthersKeepOut) {
  Scene scene;
  for (int id = 0; id < 20; id += 2) scene.Add(0, EventsFrom(id, 2));
  std::vector<double> written;
  scene.before_write = [&](const Batch& batch) {
    if (scene.attempts <= 2) throw PartialWrite(ErrorKind::kUnavailable, "too fast", {"too fast"}, {{0, 1, 0}});
    written.insert(written.end(), batch.field_values.begin(), batch.field_values.end());
    std::vector<PartialWrite::Loss> losses;
    for (uint32_t event = 0; event < batch.events(); ++event) {
      if (batch.field_values[event] == 6) losses.push_back({event, 1, 1});
      if (batch.field_values[event] == 13) losses.push_back({event, 1, 0});
    }
    if (!losses.empty()) throw PartialWrite(ErrorKind::kLimitExceeded, "both", {"unlucky", "even"}, losses);
  };
  const Running running(scene);
  ASSERT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
  EXPECT_THAT(written, ::testing::ElementsAreArray(IdsBelow(20)));
  ASSERT_EQ(scene.letters.size(), 2);
  EXPECT_THAT(scene.letters[0].headers,
              ::testing::IsSupersetOf({Pair("kiln-cause", "even"), Pair("kiln-offset", "3")}));
  EXPECT_THAT(scene.letters[1].headers,
              ::testing::IsSupersetOf({Pair("kiln-cause", "unlucky"), Pair("kiln-offset", "6")}));
}

TEST(Consumer, ReadsABacklogInTheOrderOfTime) {
  Scene scene(3);
  for (int id = 0; id < 2000; ++id) scene.Add(id % 100 == 0 ? 0 : 1 + id / 700 % 2, EventsFrom(id), id * 1000);
  const Running running(scene);
  ASSERT_TRUE(Eventually([&] { return scene.IsAllAcknowledged(); }));
  EXPECT_EQ(scene.counted, IdsBelow(2000));
}

TEST(Leveller, WaitsForAPartitionThatIsBehindButNotForEver) {
  using std::chrono::seconds;
  Scene scene(2);
  scene.Add(0, "", 5000);
  scene.logs[1].is_behind = true;
  ScriptedSource source(scene);
  const auto partitions = source.partitions();
  Leveller leveller(seconds(3));
  const Clock::time_point start = Clock::now();
  EXPECT_EQ(leveller.Choose(partitions, start, 9000), nullptr);
  EXPECT_EQ(leveller.Choose(partitions, start + seconds(2), 9000), nullptr);
  EXPECT_EQ(leveller.Choose(partitions, start + seconds(3), 9000), partitions[0]);
  scene.Add(1, "", 4000);
  EXPECT_EQ(leveller.Choose(partitions, start + seconds(4), 9000), partitions[1]);
  partitions[1]->Take();
  EXPECT_EQ(leveller.Choose(partitions, start + seconds(5), 9000), nullptr);
  scene.logs[1].is_behind = false;
  EXPECT_EQ(leveller.Choose(partitions, start + seconds(5), 9000), partitions[0]);
}

TEST(Leveller, DoesNotStarveAMessageFromTheFuture) {
  Scene scene(2);
  scene.Add(0, "", 1'000'000);
  scene.Add(1, "", 900);
  scene.Add(1, "", 1100);
  ScriptedSource source(scene);
  Leveller leveller(std::chrono::seconds(3));
  ASSERT_EQ(leveller.Choose(source.partitions(), Clock::now(), 1000), source.partitions()[1]);
  source.partitions()[1]->Take();
  EXPECT_EQ(leveller.Choose(source.partitions(), Clock::now(), 1200), source.partitions()[0]);
}

}  // namespace
}  // namespace kiln::stream

#include <gmock/gmock.h>

#include <future>
#include <random>

#include "base/faulty_env.h"
#include "base/test_peers.h"
#include "compute/emulated_accelerator.h"
#include "model/labels.h"
#include "storage/arena.h"
#include "storage/block_writer.h"
#include "storage/store.h"
#include "tuning/tuner.h"

namespace kiln::storage {
namespace {

TEST(Arena, GrowsInPlaceAndKeepsItsMirrorWholeAtEveryUpdate) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::mt19937_64 random(seed);
    const auto gpu = compute::NewEmulatedAccelerator();
    Arena arena(&gpu->device(), 0);
    const uint64_t* const first_place = arena.words();
    std::vector<uint64_t> expected;
    while (expected.size() < 600'000) {
      std::vector<uint64_t> added(2 * (1 + random() % (random() % 40 == 0 ? 60'000 : 2'000)));
      std::ranges::generate(added, std::ref(random));
      ASSERT_EQ(arena.Add(added), expected.size());
      expected.insert(expected.end(), added.begin(), added.end());
      for (int change = 0; change < 10; ++change) {
        const auto at = static_cast<uint32_t>(random() % expected.size());
        arena.words()[at] = expected[at] = random();
        arena.NoteChange(at, 1);
      }
      if (seed > 0 && random() % 20 == 0) gpu->PlantFault(random() % 4, compute::GpuFault::kPassing);
      arena.UpdateMirror();
      const ArenaView view = arena.view();
      ASSERT_TRUE(view.device || gpu->device().failures() > 0);
      ASSERT_TRUE(!view.device || std::equal(expected.begin(), expected.end(), view.device.get())) << seed;
    }
    EXPECT_EQ(arena.words(), first_place);
  }
}

TEST(Arena, KeepsItsMirrorWhenTheGpuHasNoRoomForALargerOne) {
  constexpr size_t kWords = 100'000;
  const auto gpu = compute::NewEmulatedAccelerator(kWords * sizeof(uint64_t));
  Arena arena(&gpu->device(), kWords);
  for (size_t used = 0; used < kWords; used += 1000) {
    arena.Add(std::vector<uint64_t>(1000, used));
    arena.UpdateMirror();
    ASSERT_NE(arena.view().device, nullptr);
    EXPECT_EQ(arena.view().device.get()[used], used);
  }
  EXPECT_EQ(gpu->device().failures(), 1);
}

std::string KeyOfGpu(uint32_t gpu) {
  const std::string value = std::to_string(gpu);
  Label label = {"gpu", value};
  std::string key;
  AppendLabelKey({&label, 1}, key);
  return key;
}

TEST(BlockWriter, WritesTheSameBytesOnAnyNumberOfThreads) {
  index::SeriesIndex index;
  StringList names;
  StringList keys;
  names.Add("m");
  for (uint32_t gpu = 0; gpu < 300; ++gpu) keys.Add(KeyOfGpu(gpu));
  std::vector<index::SeriesKey> series;
  for (const uint32_t set : index.AddLabelSets(keys)) series.push_back({index.AddMetrics(names)[0], set});
  const BlockPlan plan = {.series = index.AddSeries(series), .read = [](uint32_t id, Samples& samples) {
                            std::mt19937_64 random(id);
                            samples.Clear();
                            for (uint32_t i = 0; i < id % 7 * 700; ++i) samples.Add(i, random() % 1000 / 10.0);
                          }};
  FaultyEnv env;
  ThreadPool pool(4);
  const auto bytes_with = [&](size_t threads) {
    EXPECT_TRUE(WriteBlock(env, "/block", index, plan, pool, threads));
    return std::string(env.Map("/block")->bytes());
  };
  const std::string alone = bytes_with(1);
  EXPECT_GT(alone.size(), 500'000);
  for (const size_t threads : {2, 3, 8}) EXPECT_TRUE(bytes_with(threads) == alone) << threads;
}

void WriteOneSample(Store& store, uint32_t gpu, int64_t time_ms) {
  Batch batch;
  batch.AddField(batch.metrics.Add("m"), 1);
  batch.EndEvent(batch.label_keys.Add(KeyOfGpu(gpu)), time_ms);
  store.Write(batch);
}

TEST(Journal, TakesWritesWhileAnOldSegmentIsBeingRemoved) {
  FaultyEnv env;
  Store store({.directory = "/data", .env = &env, .works_in_background = false});
  const auto write = [&](int64_t time_ms) { WriteOneSample(store, 0, time_ms); };
  write(1);
  std::future<void> meanwhile;
  bool has_ended = false;
  env.Intercept([&](const std::filesystem::path& path, bool changes) {
    if (!changes || path.filename() != "0000000001.log") return;
    meanwhile = std::async(std::launch::async, write, 2);
    has_ended = meanwhile.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
  });
  store.Checkpoint();
  EXPECT_TRUE(has_ended);
  EXPECT_EQ(store.status().stored_samples_total, 2);
}

// A wait of an hour would end the test, so it shows who waits, without timing anything.
TEST(Journal, WaitsForTheWritersOfTheLastSyncButNeverForALoneOne) {
  FaultyEnv env;
  const auto tuner = std::make_shared<tuning::Tuner>();
  tuner->write_wait.pin().Set(kHourMs * 1000);
  Store store({.directory = "/data", .env = &env, .tuner = tuner, .works_in_background = false});
  for (int64_t time_ms = 0; time_ms < 5; ++time_ms) WriteOneSample(store, 0, time_ms);
  EXPECT_EQ(store.status().log_syncs_total, 5);

  // The second writer comes during a sync of the first, and from then on they share every sync.
  constexpr int64_t kWrites = 50;
  std::future<void> second;
  std::atomic<bool> has_started = false;
  env.Intercept([&](const std::filesystem::path& /*path*/, bool /*changes*/) {
    if (has_started.exchange(true)) return;
    second = std::async(std::launch::async, [&] {
      for (int64_t time_ms = 0; time_ms < kWrites; ++time_ms) WriteOneSample(store, 1, time_ms);
    });
    EXPECT_TRUE(Eventually([&] { return store.status().log_waiting_batches == 1; }));
  });
  for (int64_t time_ms = 5; time_ms < 6 + kWrites; ++time_ms) WriteOneSample(store, 0, time_ms);
  second.get();
  EXPECT_EQ(store.status().log_syncs_total, 6 + kWrites);
  EXPECT_EQ(store.status().stored_samples_total, 6 + 2 * kWrites);
}

}  // namespace
}  // namespace kiln::storage

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <optional>
#include <random>

#include "base/faulty_env.h"
#include "storage/frame.h"
#include "storage/store.h"
#include "storage/test_store.h"

namespace kiln::storage {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// The value follows from series and time, so that it does not matter which of two writes of a sample survives.
std::vector<TestSample> RandomWrite(std::mt19937_64& random, int turn) {
  std::vector<TestSample> samples;
  for (int i = 0; i < 60; ++i) {
    const auto series = static_cast<int>(random() % 9);
    const int64_t time_ms =
        (random() % 6 == 0 ? static_cast<int64_t>(random() % (turn * 60 + 1)) : turn * 60 + i) * 10'000;
    samples.push_back({series, time_ms, static_cast<double>(time_ms + series)});
  }
  return samples;
}

bool Includes(const Contents& whole, const Contents& part) {
  return std::ranges::all_of(part, [&](const auto& series) {
    return whole.contains(series.first) && std::ranges::includes(whole.at(series.first), series.second);
  });
}

struct Ledger {
  Contents acknowledged;
  Contents offered;
};

// Goes on through errors, as a server does.
void RunWorkload(const Options& options, std::mt19937_64& random, int first_turn, Ledger& ledger) {
  std::optional<Store> store;
  for (int turn = first_turn; turn < first_turn + 16; ++turn) {
    try {
      if (turn % 7 == 6) store.reset();
      if (!store) store.emplace(options);
      const std::vector<TestSample> samples = RandomWrite(random, turn);
      AddTo(ledger.offered, samples);
      store->Write(BatchOf(samples));
      AddTo(ledger.acknowledged, samples);
      ASSERT_TRUE(Includes(ContentsOf(*store), ledger.acknowledged));
      if (turn % 11 == 10) store->Flush();
      store->Settle();
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kUnavailable) << error.what();
    }
  }
}

class FaultTest : public testing::TestWithParam<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(FailingOperations, FaultTest, testing::Values(1, 4, UINT64_MAX));

TEST_P(FaultTest, NoAcknowledgedSampleIsLostWhicheverOperationFails) {
  uint64_t first = 0;
  for (bool failed = true; failed; ++first) {
    SCOPED_TRACE(first);
    std::mt19937_64 random(first);
    FaultyEnv env;
    const Options options{.directory = "/data", .env = &env, .threads = 1, .partitions = 3, .log_bytes_max = 3000};
    Ledger ledger;
    env.FailOperations(first, GetParam());
    ASSERT_NO_FATAL_FAILURE(RunWorkload(options, random, 0, ledger));
    failed = env.has_failed();
    env.CutPower(random);
    // Recovery is cut short too.
    env.FailOperations(random() % 40, UINT64_MAX);
    ASSERT_NO_FATAL_FAILURE(RunWorkload(options, random, 16, ledger));
    env.CutPower(random);

    Store store(options);
    const Contents found = ContentsOf(store);
    ASSERT_TRUE(Includes(found, ledger.acknowledged));
    ASSERT_TRUE(Includes(ledger.offered, found));
  }
  EXPECT_GT(first, 200);
}

TEST(FailedSealTest, ItsFilesGoOnceASealSucceeds) {
  for (uint64_t failing = 0; failing < 20; ++failing) {
    FaultyEnv env;
    Store store({.directory = "/data", .env = &env, .partitions = 1});
    store.Write(BatchOf({{0, 1, 1}}));
    env.FailOperations(failing, 1);
    try {
      store.Flush();
    } catch (const Error&) {
      store.Flush();
    }
    EXPECT_EQ(env.List("/data/blocks").size(), 1) << failing;
  }
}

class DamageTest : public testing::Test {
 protected:
  void SetUp() override {
    std::mt19937_64 random(1);
    Store store(options);
    for (int turn = 0; turn < 4; ++turn) {
      before_last_write = all;
      const std::vector<TestSample> samples = RandomWrite(random, turn);
      store.Write(BatchOf(samples));
      AddTo(all, samples);
      if (turn == 0) store.Flush();
    }
  }

  std::filesystem::path OnlyFileIn(const std::string& folder) const {
    const std::vector<std::string> names = options.env->List(directory.path() / folder);
    EXPECT_EQ(names.size(), 1);
    return directory.path() / folder / names.at(0);
  }

  static void FlipByte(const std::filesystem::path& path, uint64_t offset) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
    file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 0x10));
  }

  Contents Read() const {
    Store store(options);
    return ContentsOf(store);
  }

  TemporaryDirectory directory;
  Options options{.directory = directory.path(), .partitions = 1};
  Contents all;
  Contents before_last_write;
};

TEST_F(DamageTest, ATornTailIsCutOff) {
  const auto log = OnlyFileIn("wal");
  std::filesystem::resize_file(log, std::filesystem::file_size(log) - 5);
  Store(options).Write(BatchOf({{99, 1, 1}}));
  AddTo(before_last_write, {{99, 1, 1}});
  EXPECT_EQ(Read(), before_last_write);
}

TEST_F(DamageTest, DamageInsideTheLogIsNamedAndKept) {
  const auto log = OnlyFileIn("wal");
  for (const uint64_t offset : {0, 5, 100}) {
    FlipByte(log, offset);
    EXPECT_THAT([&] { Read(); }, ThrowsMessage<Error>(AllOf(HasSubstr(log.string()), HasSubstr("damaged"))));
    FlipByte(log, offset);
    EXPECT_EQ(Read(), all);
  }
}

TEST_F(DamageTest, EveryByteOfABlockAndTheManifestIsChecked) {
  options.read_only = true;
  for (const auto& path : {OnlyFileIn("blocks"), directory.path() / "MANIFEST"}) {
    for (uint64_t offset = 0; offset < std::filesystem::file_size(path); ++offset) {
      FlipByte(path, offset);
      ASSERT_THAT([&] { Read(); }, ThrowsMessage<Error>(HasSubstr(path.string()))) << offset;
      FlipByte(path, offset);
    }
  }
  EXPECT_EQ(Read(), all);
}

TEST_F(DamageTest, ADamagedBlockHoldsUpNeitherWritesNorOtherMerges) {
  options.directory /= "sealing-every-write";
  options.log_bytes_max = 1;
  const auto write_at = [&](std::initializer_list<int64_t> times_ms) {
    Store store(options);
    for (const int64_t time_ms : times_ms) {
      store.Write(BatchOf({{0, time_ms, 1}}));
      store.Settle();
    }
    return store.status().blocks;
  };
  ASSERT_EQ(write_at({0, 1}), 2);
  const auto damaged = options.directory / "blocks" / options.env->List(options.directory / "blocks").at(0);
  FlipByte(damaged, 0);
  EXPECT_EQ(write_at({kDayMs, kDayMs + 1, 2 * kDayMs}), 4);
  EXPECT_NO_THROW(Store(options).Write(BatchOf({{1, -kDayMs, 1}, {1, kDayMs, 1}})));
  EXPECT_THAT([&] { Store(options).Flush(); }, ThrowsMessage<Error>(HasSubstr(damaged.string())));
}

TEST_F(DamageTest, AMissingFileIsNamed) {
  Store(options).Write(BatchOf({{99, 1, 1}}));
  const auto first_segment = directory.path() / "wal" / options.env->List(directory.path() / "wal").at(0);
  for (const auto& path : {OnlyFileIn("blocks"), directory.path() / "MANIFEST", first_segment}) {
    std::filesystem::rename(path, directory.path() / "away");
    EXPECT_THAT([&] { Read(); }, ThrowsMessage<Error>(HasSubstr(path.string() + " is missing")));
    std::filesystem::rename(directory.path() / "away", path);
  }
  EXPECT_EQ(CountOf(Read()), CountOf(all) + 1);
}

TEST_F(DamageTest, ALaterFormatIsRefusedByName) {
  std::string header = FrameHeader(FrameKind::kManifest, 0, "").substr(0, 12);
  header[3] = kFormatVersion + 1;
  AppendFixed(header, Checksum(header, Checksum(std::string(8, '\0'))));
  std::ofstream(directory.path() / "MANIFEST") << header;
  EXPECT_THAT([&] { Read(); }, ThrowsMessage<Error>(HasSubstr("format version 2")));
}

TEST_F(DamageTest, ReadersShareAFolderButAWriterHasItAlone) {
  Options reading = options;
  reading.read_only = true;
  Store first(reading);
  Store second(reading);
  EXPECT_EQ(ContentsOf(second), all);
  EXPECT_THROW(first.Write(BatchOf({{0, 1, 1}})), Error);
  EXPECT_THAT([&] { Read(); }, ThrowsMessage<Error>(HasSubstr("in use")));
}

}  // namespace
}  // namespace kiln::storage

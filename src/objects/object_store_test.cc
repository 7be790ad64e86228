#include "objects/object_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/faulty_env.h"
#include "objects/s3_location.h"
#include "objects/test_minio.h"

namespace kiln::objects {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr std::string_view kKey = "day=2026-01-02/metric=a%2Fb%20c+d:e/1-x.parquet";
constexpr size_t kSeveralPartsBytes = 12 << 20;

auto Fails(ErrorKind kind, const testing::Matcher<std::string>& message) {
  return testing::Throws<Error>(AllOf(testing::Property(&Error::kind, kind), testing::Property(&Error::what, message)));
}

std::string RandomBytes(size_t size) {
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, std::minstd_rand(size));
  return bytes;
}

void Put(ObjectStore& store, std::string_view key, std::string_view bytes) {
  const auto writer = store.Create(key);
  writer->Append(bytes.substr(0, bytes.size() / 3));
  writer->Append(bytes.substr(bytes.size() / 3));
  writer->Finish();
}

class ContractTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "s3") {
      KILN_NEEDS_PEERS("minio");
      minio.emplace();
    }
    store = OpenObjectStore(Env::System(), minio ? minio->Location() : (directory.path() / "cold").string());
  }

  // Unfinished files and uploads too.
  std::vector<std::string> Stored() const {
    std::vector<std::string> keys = minio ? minio->Keys() : std::vector<std::string>();
    if (minio) keys.resize(keys.size() + minio->UnfinishedUploads(), "an upload");
    for (const auto& entry : std::filesystem::recursive_directory_iterator(directory.path())) {
      if (entry.is_regular_file()) keys.push_back(entry.path().lexically_relative(directory.path()));
    }
    return keys;
  }

  TemporaryDirectory directory;
  std::optional<Minio> minio;
  std::unique_ptr<ObjectStore> store;
};
INSTANTIATE_TEST_SUITE_P(Stores, ContractTest, testing::Values("folder", "s3"),
                         [](const auto& info) { return info.param; });

TEST_P(ContractTest, AnyRangeComesBackAndOnePastTheEndIsDamage) {
  std::mt19937_64 random(1);
  const auto damaged = Fails(ErrorKind::kCorrupt, HasSubstr(store->NameOf(kKey) + " is damaged"));
  for (const size_t size : {size_t{0}, size_t{1}, size_t{70'000}, kSeveralPartsBytes}) {
    SCOPED_TRACE(size);
    const std::string bytes = RandomBytes(size);
    Put(*store, kKey, bytes);
    EXPECT_THAT(Stored(), ElementsAre("cold/" + std::string(kKey)));
    EXPECT_EQ(store->SizeOf(kKey), size);
    EXPECT_TRUE(store->Read(kKey, 0, size) == bytes);
    for (int turn = 0; turn < 5; ++turn) {
      const size_t offset = random() % (size + 1);
      const size_t count = random() % (std::min<size_t>(size - offset, 100'000) + 1);
      EXPECT_TRUE(store->Read(kKey, offset, count) == bytes.substr(offset, count)) << offset << " " << count;
    }
    EXPECT_THAT([&] { store->Read(kKey, size - std::min<size_t>(size, 9), 10); }, damaged);
    EXPECT_THAT([&] { store->Read(kKey, size, 1000); }, damaged);
    store->Remove(kKey);
  }
  EXPECT_THAT(Stored(), IsEmpty());
}

TEST_P(ContractTest, ARangeMayEndInAnyByte) {
  std::string bytes(256, '\0');
  std::iota(bytes.begin(), bytes.end(), '\0');
  Put(*store, kKey, bytes);
  for (size_t count = 1; count <= bytes.size(); ++count) ASSERT_EQ(store->Read(kKey, 0, count), bytes.substr(0, count));
}

TEST_P(ContractTest, NothingShowsBeforeFinishAndAnAbandonedWriterLeavesNothing) {
  store->Remove(kKey);
  for (const size_t size : {size_t{10}, kSeveralPartsBytes}) {
    auto writer = store->Create(kKey);
    writer->Append(RandomBytes(size));
    EXPECT_EQ(store->SizeOf(kKey), std::nullopt);
    for (const size_t count : {1, 10'000}) {
      EXPECT_THAT([&] { store->Read(kKey, 0, count); },
                  Fails(ErrorKind::kCorrupt, HasSubstr(store->NameOf(kKey) + " is missing")));
    }
    writer.reset();
    EXPECT_THAT(Stored(), IsEmpty());
  }
}

TEST_P(ContractTest, ThreadsFillAndEmptyTheSameFolder) {
  std::vector<std::jthread> threads;
  for (const std::string name : {"1", "2", "3"}) {
    threads.emplace_back([this, name] {
      for (int turn = 0; turn < 10; ++turn) {
        Put(*store, "a/b/" + name, name);
        EXPECT_EQ(store->Read("a/b/" + name, 0, 1), name);
        store->Remove("a/b/" + name);
      }
    });
  }
  threads.clear();
  EXPECT_THAT(Stored(), IsEmpty());
}

TEST_P(ContractTest, OfManyThatCreateAKeyOneWinsAndSmallObjectsAreListed) {
  RequireCreateIfAbsent(*store);
  EXPECT_EQ(store->ReadWhole(kKey), std::nullopt);
  EXPECT_THAT(store->List("day=2026-01-02", 1), IsEmpty());
  for (int round = 0; round < 10; ++round) {
    store->Remove(kKey);
    std::array<bool, 6> has_won = {};
    std::vector<std::jthread> racers;
    racers.reserve(has_won.size());
    for (size_t i = 0; i < has_won.size(); ++i) {
      racers.emplace_back([&, i] { has_won[i] = store->CreateIfAbsent(kKey, RandomBytes(5000 + i)); });
    }
    racers.clear();
    ASSERT_EQ(std::ranges::count(has_won, true), 1);
    ASSERT_TRUE(store->ReadWhole(kKey) == RandomBytes(5000 + (std::ranges::find(has_won, true) - has_won.begin())));
  }

  store->Put(kKey, "");
  EXPECT_EQ(store->ReadWhole(kKey), "");
  store->Put("day=2026-01-02/a/b", "b");
  store->Put("day=2026-01-020/a/b", "b");
  EXPECT_THAT(store->List("day=2026-01-02", 1), ElementsAre("day=2026-01-02/a/b", kKey));
  EXPECT_THAT(store->List("day=2026-01-02/a", 0), ElementsAre("day=2026-01-02/a/b"));
  EXPECT_EQ(Stored().size(), 3);
}

TEST(FolderStoreTest, WhatReturnedSurvivesAPowerCutWhicheverOperationFails) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    FaultyEnv env;
    const auto store = OpenObjectStore(env, "/cold");
    Put(*store, "a/b/old", "old");
    env.FailOperations(seed % 20, seed % 3 == 0 ? 1 : UINT64_MAX);
    int steps = 0;
    try {
      Put(*store, "a/c/new", "new bytes");
      ++steps;
      store->Remove("a/b/old");
      ++steps;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kUnavailable);
    }
    ASSERT_EQ(steps == 2, !env.has_failed());
    env.CutPower(random);
    if (steps >= 1 || store->SizeOf("a/c/new")) {
      ASSERT_EQ(store->Read("a/c/new", 0, 9), "new bytes");
    }
    ASSERT_FALSE(steps == 2 && env.Exists("/cold/a/b"));
    for (const char* key : {"a/b/old", "a/c/new"}) store->Remove(key);
    env.CutPower(random);
    ASSERT_THAT(env.List("/cold"), IsEmpty());
  }
}

TEST(FolderStoreTest, AFailedReadIsNoDamage) {
  FaultyEnv env;
  const auto store = OpenObjectStore(env, "/cold");
  Put(*store, "a", "bytes");
  env.FailReads(0, 1);
  EXPECT_THAT([&] { store->Read("a", 0, 1); }, Fails(ErrorKind::kUnavailable, HasSubstr("/cold/a")));
}

class S3StoreTest : public testing::Test {
 protected:
  void SetUp() override {
    KILN_NEEDS_PEERS("minio");
    minio.emplace();
    store = OpenObjectStore(Env::System(), minio->Location());
    Put(*store, kKey, "bytes");
  }

  void ExpectAllToFail(const testing::Matcher<std::string>& cause) {
    const auto fails = Fails(ErrorKind::kUnavailable, AllOf(HasSubstr(store->NameOf(kKey)), cause));
    EXPECT_THAT([&] { store->Read(kKey, 0, 1000); }, fails);
    EXPECT_THAT([&] { store->Read(kKey, 0, 1); }, fails);
    EXPECT_THAT([&] { store->SizeOf(kKey); }, fails);
    EXPECT_THAT([&] { store->Remove(kKey); }, fails);
    EXPECT_THAT([&] { Put(*store, kKey, "other"); }, fails);
    EXPECT_THAT([&] { store->Put(kKey, "other"); }, fails);
    EXPECT_THAT([&] { store->CreateIfAbsent(kKey, "other"); }, fails);
    EXPECT_THAT([&] { store->ReadWhole(kKey); }, fails);
    EXPECT_THAT([&] { store->List(kKey, 0); }, fails);
  }

  std::optional<Minio> minio;
  std::unique_ptr<ObjectStore> store;
};

TEST_F(S3StoreTest, AMissingBucketAndWrongCredentialsAreNoDamage) {
  store = OpenObjectStore(Env::System(), "s3://other" + minio->Location().substr(std::string("s3://kiln").size()));
  ExpectAllToFail(HasSubstr("bucket does not exist"));
  setenv("AWS_ACCESS_KEY_ID", "a-stranger", 1);
  setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret", 1);
  store = OpenObjectStore(Env::System(), minio->Location());
  ExpectAllToFail(AllOf(HasSubstr("credentials"), Not(HasSubstr("a-wrong-secret"))));
}

TEST_F(S3StoreTest, AnUploadThatAnOutageCutOffIsAbortedAfterIt) {
  auto writer = store->Create("large");
  writer->Append(RandomBytes(kSeveralPartsBytes));
  minio->Stop();
  writer.reset();
  ExpectAllToFail(HasSubstr("connect"));
  minio->Resume();
  EXPECT_EQ(minio->UnfinishedUploads(), 1);
  EXPECT_TRUE(Eventually([&] { return store->Read(kKey, 0, 5) == "bytes"; }));
  store->Remove("large");
  EXPECT_EQ(minio->UnfinishedUploads(), 0);
  EXPECT_EQ(minio->Keys().size(), 1);
}

// It would run for hours if each call waited.
TEST_F(S3StoreTest, OnlyTheFirstCallWaitsForAFrozenServer) {
  minio->Freeze();
  for (int turn = 0; turn < 200; ++turn) ExpectAllToFail(HasSubstr("Timeout"));
  minio->Resume();
  EXPECT_TRUE(Eventually([&] { return store->Read(kKey, 0, 5) == "bytes"; }));
}

TEST(LocationTest, HasOneSpelling) {
  const std::string here = std::filesystem::current_path();
  for (const auto& [text, canonical] : std::vector<std::pair<std::string, std::string>>{
           {"/a//b/../c/", "/a/c"},
           {"/", "/"},
           {"./cold", here + "/cold"},
           {"s3://bucket/", "s3://bucket"},
           {"s3://bucket//a b//c%20@/?", "s3://bucket/a b/c%20@"},
           {"s3://bucket/a?scheme=http&region=eu-1&endpoint_override=127.0.0.1%3A9000",
            "s3://bucket/a?endpoint_override=127.0.0.1:9000&region=eu-1&scheme=http"},
           {"s3://bucket?endpoint_override=http://[::1]:9000/", "s3://bucket?endpoint_override=[::1]:9000&scheme=http"},
       }) {
    EXPECT_EQ(CanonicalLocation(text), canonical);
    EXPECT_EQ(CanonicalLocation(canonical), canonical);
  }
}

TEST(LocationTest, ABadOneIsRefusedWithoutItsSecret) {
  for (const char* text :
       {"", "gs://bucket", "s3:/bucket", "S3://bucket", "https://me:hush@localhost/", "s3://", "s3:///prefix",
        "s3://me:hush@bucket/a", "s3://me:hush/more@bucket/a", "s3://me:hush?@bucket", "s3://localhost:9000/bucket",
        "s3://bucket/../a", "s3://bucket/a\nb", "s3://bucket/\xff", "s3://bucket?secret_key=hush",
        "s3://bucket?scheme=ftp", "s3://bucket?region=", "s3://bucket?endpoint_override=me:hush@localhost"}) {
    EXPECT_THAT([&] { CanonicalLocation(text); }, Fails(ErrorKind::kBadInput, Not(HasSubstr("hush")))) << text;
  }
}

TEST(LocationTest, TheEnvironmentGivesWhatItLacks) {
  const auto whole = [](std::string_view text) { return S3Location::Parse(text).WithEnvironment().ToString(); };
  const auto names = {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "AWS_REGION"};
  for (const char* name : names) unsetenv(name);
  setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1", 1);
  setenv("AWS_DEFAULT_REGION", "one", 1);
  EXPECT_EQ(whole("s3://bucket"), "s3://bucket?endpoint_override=127.0.0.1:1&region=one&scheme=http");
  setenv("AWS_ENDPOINT_URL_S3", "https://127.0.0.1:2", 1);
  setenv("AWS_REGION", "two", 1);
  EXPECT_EQ(whole("s3://bucket"), "s3://bucket?endpoint_override=127.0.0.1:2&region=two&scheme=https");
  EXPECT_EQ(whole("s3://bucket?endpoint_override=127.0.0.1:3&region=three"),
            "s3://bucket?endpoint_override=127.0.0.1:3&region=three");
  for (const char* name : names) unsetenv(name);
}

}  // namespace
}  // namespace kiln::objects

#include "base/env.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"

namespace kiln {
namespace {

class EnvTest : public testing::Test {
 protected:
  Env& env = Env::System();
  TemporaryDirectory directory;
  Env::Path path = directory.path() / "file";
};

TEST_F(EnvTest, SmallAndLargeFilesStayReadableAfterRemoval) {
  for (const size_t size : {0, 17, 1 << 20}) {
    std::string bytes(size, '\0');
    std::ranges::generate(bytes, std::mt19937(1));
    const auto writer = env.Create(path);
    writer->Append(bytes.substr(0, size / 2));
    writer->Append(bytes.substr(size / 2));
    writer->Sync();
    const auto file = env.Map(path);
    env.Remove(path);
    EXPECT_FALSE(env.Exists(path));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(file->bytes().data()) % 16, 0);
    for (const bool resident : {true, false}) {
      file->SetResident(resident);
      EXPECT_TRUE(file->bytes() == bytes) << size;
    }
  }
}

TEST_F(EnvTest, CreatesTruncatesRenamesAndLists) {
  env.Create(path)->Append("a longer text");
  env.Create(path)->Append("abc");
  EXPECT_EQ(env.Map(path)->bytes(), "abc");
  env.Truncate(path, 2);
  env.Create(directory.path() / "z")->Append("replaced");
  env.Rename(path, directory.path() / "z");
  EXPECT_EQ(env.Map(directory.path() / "z")->bytes(), "ab");
  env.Remove(path);
  env.CreateDirectory(directory.path() / "a/b/c/");
  EXPECT_THAT(env.List(directory.path()), testing::ElementsAre("a", "z"));
  EXPECT_THAT(env.List(directory.path() / "a/b"), testing::ElementsAre("c"));
}

TEST_F(EnvTest, ReadsARangeUpToTheEnd) {
  EXPECT_EQ(env.SizeOf(path), std::nullopt);
  env.Create(path)->Append("abcdef");
  EXPECT_EQ(env.SizeOf(path), 6);
  EXPECT_EQ(env.Read(path, 1, 3), "bcd");
  EXPECT_EQ(env.Read(path, 4, UINT64_MAX), "ef");
  EXPECT_EQ(env.Read(path, UINT64_MAX, 2), "");
}

TEST_F(EnvTest, LinksFilesAndRemovesFolders) {
  const Env::Path inner = directory.path() / "a/b";
  env.CreateDirectory(inner / "c");
  env.Create(inner / "file")->Append("kept");
  ASSERT_TRUE(env.TryLink(inner / "file", path));
  EXPECT_THROW(env.TryLink(inner / "file", path), Error);
  for (const Env::Path& folder : {inner / "c", inner / "c", inner}) env.RemoveDirectoryIfEmpty(folder);
  EXPECT_THAT(env.List(inner), testing::ElementsAre("file"));
  for (int turn = 0; turn < 2; ++turn) env.RemoveTree(directory.path() / "a");
  EXPECT_THAT(env.List(directory.path()), testing::ElementsAre("file"));
  EXPECT_EQ(env.Map(path)->bytes(), "kept");
}

TEST_F(EnvTest, OnlySharedLocksGoTogether) {
  for (const bool first_shared : {false, true}) {
    const auto first = env.TryLock(path, first_shared);
    ASSERT_NE(first, nullptr);
    EXPECT_EQ(env.TryLock(path, false), nullptr);
    EXPECT_EQ(env.TryLock(path, true) != nullptr, first_shared);
  }
}

TEST_F(EnvTest, AFailureNamesThePathAndTheCause) {
  const auto fails = testing::Throws<Error>(testing::AllOf(
      testing::Property(&Error::kind, ErrorKind::kUnavailable),
      testing::Property(&Error::what,
                        testing::AllOf(testing::HasSubstr(path.string()), testing::HasSubstr("No such")))));
  EXPECT_THAT([&] { env.Map(path); }, fails);
  EXPECT_THAT([&] { env.Read(path, 0, 1); }, fails);
  EXPECT_THAT([&] { env.List(path); }, fails);
  EXPECT_THAT([&] { env.Create(path / "inner"); }, fails);
  EXPECT_THAT([&] { env.Rename(path, directory.path() / "other"); }, fails);
  EXPECT_THAT([&] { env.Truncate(path, 0); }, fails);
  EXPECT_THAT([&] { env.TryLock(path, true); }, fails);
}

TEST_F(EnvTest, ATemporaryDirectoryGoesWithAllThatItHolds) {
  auto other = std::make_unique<TemporaryDirectory>();
  const Env::Path root = other->path();
  env.CreateDirectory(root / "a/b");
  other.reset();
  EXPECT_FALSE(env.Exists(root));
}

}  // namespace
}  // namespace kiln

#include "base/faulty_env.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "base/error.h"

namespace kiln {
namespace {

// Each name with its bytes.
std::string TreeOf(Env& env, const Env::Path& folder) {
  std::string tree;
  for (const std::string& name : env.List(folder)) {
    tree += name;
    tree += name.starts_with("dir") ? "(" + TreeOf(env, folder / name) + ")" : "=" + env.Read(folder / name, 0, 99);
    tree += ';';
  }
  return tree;
}

// What a random operation returns. Names that start with "dir" are only ever folders, and the others files.
std::string DoSomething(Env& env, const Env::Path& root, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](const Env::Path& folder, const char* kind) {
    return folder / (kind + std::to_string(random() % 2));
  };
  const Env::Path top = below(root, "dir");
  const Env::Path folder = random() % 2 == 0 ? top : below(top, "dir");
  const Env::Path file = below(folder, "file");
  const Env::Path other_top = below(root, "dir");
  try {
    switch (random() % 13) {
      case 0:
      case 1:
        env.CreateDirectory(folder);
        break;
      case 2:
      case 3:
        env.Create(file)->Append(std::to_string(seed));
        break;
      case 4:
        env.Rename(file, below(other_top, "file"));
        break;
      case 5:
        env.Rename(folder, other_top);
        break;
      case 6:
        return env.TryLink(file, below(other_top, "file")) ? "linked" : "not linked";
      case 7:
        env.Remove(file);
        break;
      case 8:
        env.RemoveDirectoryIfEmpty(folder);
        break;
      case 9:
        env.RemoveTree(folder);
        break;
      case 10:
        env.Truncate(file, 2);
        break;
      case 11:
        return env.Read(file, random() % 6, 2);
      default:
        return testing::PrintToString(std::pair(env.SizeOf(file), env.Exists(folder)));
    }
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kUnavailable);
    return "failed";
  }
  return "done";
}

TEST(FaultyEnvTest, WithoutFaultsItIsLikeARealDisk) {
  const TemporaryDirectory directory;
  const Env::Path& root = directory.path();
  FaultyEnv env;
  env.CreateDirectory(root);
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    ASSERT_EQ(DoSomething(env, root, seed), DoSomething(Env::System(), root, seed)) << seed;
    ASSERT_EQ(TreeOf(env, root), TreeOf(Env::System(), root)) << seed;
  }
}

TEST(FaultyEnvTest, APowerCutMayUndoExactlyWhatWasNotSynced) {
  std::set<std::string> outcomes;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    FaultyEnv env;
    env.CreateDirectory("/dir1");
    const auto file = env.Create("/dir1/file");
    file->Append("a");
    file->Sync();
    env.SyncDirectory("/dir1");
    file->Append("b");
    env.Rename("/dir1", "/dir2");
    if (seed % 2 == 0) env.SyncDirectory("/");
    std::mt19937_64 random(seed);
    env.CutPower(random);
    if (seed % 2 == 0) {
      outcomes.insert(TreeOf(env, "/"));
    } else {
      outcomes.insert(env.Exists("/dir1") ? "the old name" : "no old name");
    }
  }
  EXPECT_THAT(outcomes, testing::ElementsAre("dir2(file=a;);", "dir2(file=ab;);", "dir2(file=ac;);", "no old name",
                                             "the old name"));
}

}  // namespace
}  // namespace kiln

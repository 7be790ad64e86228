// Snapshots, `kiln restore` and `kiln verify`.
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <csignal>
#include <set>

#include "objects/test_minio.h"
#include "tiers.h"

namespace kiln::end_to_end {
namespace {

using testing::HasSubstr;

class SnapshotTest : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(ColdStores, SnapshotTest, testing::Values("folder", "s3"),
                         [](const auto& info) { return info.param; });

TEST_P(SnapshotTest, OneTakenUnderLoadOutlivesItsSource) {
  std::optional<objects::Minio> minio;
  if (GetParam() == "s3") {
    KILN_NEEDS_PEERS("minio");
    minio.emplace();
  }
  const TemporaryDirectory directory;
  const auto at = [&](const std::string& name) -> std::string { return directory.path() / name; };
  Server kiln({"serve", "--data", at("data"), "--warm-age", "1h", "--cold", minio ? minio->Location() : at("cold")});
  Writers writers;
  Clients clients(kiln.url());
  writers.Start(clients);
  clients.Repeat(Flush);
  ASSERT_TRUE(Eventually([&] { return OwnMetric(kiln.client(), "kiln_cold_files") >= 4; }));

  const Writers::Counts before = writers.acknowledged();
  const std::string reply = kiln.client().Post("/api/v1/admin/tsdb/snapshot", "").body;
  const Writers::Counts after = writers.acknowledged();
  std::string name;
  ASSERT_TRUE(RE2::PartialMatch(reply, R"re("name":"([^"]+)")re", &name)) << reply;
  clients.Stop();
  Delete(kiln.client(), {{"match[]", "v"}});
  Flush(kiln.client());
  EXPECT_EQ(OwnMetric(kiln.client(), "kiln_cold_files"), 0);
  std::filesystem::rename(at("data/snapshots/" + name), at("snapshot"));
  kiln.Stop(SIGKILL);
  std::filesystem::remove_all(at("data"));

  const Outcome verified = RunKiln({"verify", "--data", at("snapshot")});
  EXPECT_EQ(verified.status, 0) << verified.output << verified.errors;
  Words restore = {"restore", at("snapshot"), "--data", at("restored")};
  if (minio) restore.insert(restore.end(), {"--cold", minio->Location("restored")});
  const Outcome restored = RunKiln(restore);
  ASSERT_EQ(restored.status, 0) << restored.errors;
  EXPECT_EQ(RunKiln(restore).status, 1);
  std::filesystem::remove_all(at("snapshot"));

  Server again({"serve", "--data", at("restored")});
  Writers::ExpectIn(AllSamples(again.client()), before, after);
  EXPECT_GT(OwnMetric(again.client(), "kiln_cold_read_bytes_total"), 0);
}

TEST(VerifyTest, FindsAFlippedByteInEveryKindOfFile) {
  Server kiln;
  Write(kiln.client(), {{"v", 0, kMidnightMs, 1}, {"v", 0, kMidnightMs + 30 * kDayMs, 2}});
  Flush(kiln.client());
  for (const int id : {1, 2, 3, 4, 5, 6}) Write(kiln.client(), {{"v", id, kMidnightMs + 30 * kDayMs, 3}});
  const Words verify = {"verify", "--data", kiln.folder()};
  EXPECT_THAT(RunKiln(verify).errors, HasSubstr("in use"));
  kiln.Stop(SIGKILL);

  std::set<std::string> kinds;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(kiln.folder())) {
    if (!entry.is_regular_file() || entry.file_size() == 0) continue;
    const std::filesystem::path& path = entry.path();
    const std::string kind = *path.lexically_relative(kiln.folder()).begin();
    kinds.insert(kind);
    const std::string whole = ReadFile(path);
    // Damage to the log's last record cannot be told from a write that a crash cut off.
    for (const size_t offset : {size_t{0}, whole.size() / 2, kind == "wal" ? whole.size() / 3 : whole.size() - 1}) {
      SCOPED_TRACE(path.string() + " at " + std::to_string(offset));
      std::string damaged = whole;
      damaged[offset] ^= 4;
      WriteFile(path, damaged);
      const Outcome outcome = RunKiln(verify);
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.output, HasSubstr(path.string()));
      EXPECT_EQ(ReadFile(path), damaged);
    }
    WriteFile(path, whole);
  }
  EXPECT_THAT(kinds, testing::ElementsAre("MANIFEST", "blocks", "cold", "days", "wal"));
  const Outcome outcome = RunKiln(verify);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_EQ(outcome.output, "");
}

}  // namespace
}  // namespace kiln::end_to_end

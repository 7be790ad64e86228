// A flipped byte, a missing file or a later format, in each kind of file of a folder with all tiers.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "base/bytes.h"
#include "storage/frame.h"
#include "storage/test_files.h"
#include "storage/test_fixture.h"
#include "storage/verify.h"

namespace kiln::storage {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using Path = std::filesystem::path;

// Its first log segment is not the last, whose end may be torn.
struct DamagedStore : TieredStore {
  DamagedStore() {
    options.partitions = 1;
    options.threads = 1;
    FillThreeDays();
    for (int start = 0; start < 2; ++start) {
      Reopen();
      Write(Ticks(kSeries, Day(2).max_ms - 10 + start, 1, 1));
    }
    store.reset();
  }

  Path FirstFile(std::string_view suffix) { return FilesBelow(env, "/data", suffix).at(0); }

  // Each read is exact, or fails and names the file. Returns whether one failed.
  bool ReadFails(const Path& damaged) {
    int failures = 0;
    const auto attempt = [&](const std::function<void()>& read) {
      const std::string message = ErrorOf(ErrorKind::kCorrupt, read);
      if (message == "no error") return;
      EXPECT_THAT(message, HasSubstr(damaged.string()));
      ++failures;
    };
    if (!store) attempt([&] { Reopen(); });
    if (!store) return true;
    const compute::Windows windows = WindowsOver(TimesOf(expected), 3);
    attempt([&] { EXPECT_EQ(Fault(), ""); });
    attempt([&] { ExpectScansMatch(*store->Open(SelectAll(), {}), expected, windows); });
    attempt([&] { EXPECT_EQ(store->Series(SelectAll()).rows(), expected.size()); });
    return failures > 0;
  }

  void ExpectVerifyToName(const Path& damaged) {
    store.reset();
    EXPECT_THAT(VerifyFolder(options).faults, testing::ElementsAre(HasSubstr(damaged.string())));
  }

  // Gives the store cause to rewrite every file. Whatever fails, it may not pass over the damage.
  void Stir(const Path& damaged) {
    const auto attempt = [&](const std::function<void()>& work) {
      EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, work), testing::AnyOf("no error", HasSubstr(damaged.string())));
    };
    attempt([&] { Reopen(); });
    if (!store) return;
    Write(Days(3, 2));
    for (int day = 0; day < 3; ++day) attempt([&] { Write({{0, Day(day).min_ms + 1, 1}}); });
    Delete(SelectIds("1"));
    attempt([&] { store->Settle(); });
    attempt([&] { store->Flush(); });
    try {
      store->Backup();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr(damaged.string()));
    }
    Write(Days(5, 1));
    store->Checkpoint();
    EXPECT_EQ(Fault(Day(5)), "");
    ReadFails(damaged);
  }

  // With the right bytes back, nothing has been lost.
  void ExpectToHeal(const Path& damaged, std::string_view whole) {
    store.reset();
    OverwriteFile(env, damaged, whole);
    Reopen().Flush();
    EXPECT_EQ(Fault(), "");
    ExpectFlushedFolder(options, *store, expected);
  }
};

class FileKindTest : public testing::TestWithParam<std::string>, public DamagedStore {
 protected:
  const Path path = FirstFile(GetParam());
  const std::string whole = BytesOfFile(env, path);
};

INSTANTIATE_TEST_SUITE_P(, FileKindTest, testing::Values("MANIFEST", "log", "block", "day", "parquet"),
                         [](const auto& kind) { return kind.param; });

TEST_P(FileKindTest, AFlippedByteIsNamedAndNoAnswerIsWrong) {
  options.read_only = true;
  size_t failed_reads = 0;
  const size_t stride = GetParam() == "parquet" ? 11 : 1;
  for (size_t offset = 0; offset < whole.size() && !HasFailure(); offset += stride) {
    SCOPED_TRACE(offset);
    std::string damaged = whole;
    damaged[offset] ^= static_cast<char>(1 << offset % 8);
    OverwriteFile(env, path, damaged);
    ExpectVerifyToName(path);
    failed_reads += ReadFails(path);
  }
  // Kiln's own queries read neither the labels of a Parquet file nor its footer.
  EXPECT_GT(failed_reads, 0);
  EXPECT_EQ(failed_reads * stride >= whole.size(), GetParam() != "parquet");
}

TEST_P(FileKindTest, AShortFileIsNamed) {
  for (const size_t bytes : {size_t{1}, whole.size() / 3, whole.size() - 1}) {
    SCOPED_TRACE(bytes);
    OverwriteFile(env, path, whole.substr(0, bytes));
    ExpectVerifyToName(path);
    EXPECT_TRUE(ReadFails(path) || GetParam() == "parquet");
  }
}

TEST_P(FileKindTest, AMissingFileIsNamedAndNotForgotten) {
  env.Remove(path);
  ExpectVerifyToName(path);
  EXPECT_TRUE(ReadFails(path));
  Stir(path);
  EXPECT_FALSE(env.Exists(path));
  ExpectVerifyToName(path);
  ExpectToHeal(path, whole);
}

TEST_P(FileKindTest, DamagedBytesAreKept) {
  // In a Parquet file these are samples, labels and the footer.
  for (const size_t offset : {size_t{30}, whole.find("__name__") - 2, whole.size() / 2, whole.size() - 20}) {
    if (offset >= whole.size()) continue;
    SCOPED_TRACE(offset);
    DamagedStore fresh;
    const Path its_path = fresh.FirstFile(GetParam());
    const std::string its_whole = BytesOfFile(fresh.env, its_path);
    std::string damaged = its_whole;
    damaged.at(offset) ^= 0x20;
    OverwriteFile(fresh.env, its_path, damaged);
    fresh.Stir(its_path);
    ASSERT_TRUE(fresh.env.Exists(its_path));
    EXPECT_EQ(BytesOfFile(fresh.env, its_path), damaged);
    fresh.ExpectVerifyToName(its_path);
    fresh.ExpectToHeal(its_path, its_whole);
  }
}

class DamagedFolderTest : public testing::Test, public DamagedStore {};

TEST_F(DamagedFolderTest, VerifyReadsEveryByteChangesNothingAndGoesOnPastDamage) {
  Verification all;
  for (const Path& path : FilesBelow(env, "/data")) {
    ++all.files;
    all.bytes += *env.SizeOf(path);
  }
  env.Intercept([](const Path& path, bool changes) { EXPECT_FALSE(changes) << path; });
  const Verification verified = VerifyFolder(options);
  env.Intercept({});
  EXPECT_THAT(verified.faults, IsEmpty());
  EXPECT_EQ(verified.files, all.files);
  EXPECT_EQ(verified.bytes, all.bytes);

  const std::vector<Path> damaged = {FirstFile("log"), FirstFile("block"), FirstFile("day"),
                                     FilesBelow(env, "/data", "parquet").back()};
  for (const Path& path : damaged) OverwriteFile(env, path, "not what it was");
  const std::vector<std::string> faults = VerifyFolder(options).faults;
  EXPECT_EQ(faults.size(), damaged.size());
  for (const Path& path : damaged) EXPECT_THAT(faults, Contains(HasSubstr(path.string())));
}

TEST_F(DamagedFolderTest, AWholeFileInAnothersPlaceIsNamed) {
  options.read_only = true;
  for (const char* kind : {"block", "day", "parquet"}) {
    const std::vector<Path> paths = FilesBelow(env, "/data", kind);
    const std::string whole = BytesOfFile(env, paths.at(0));
    OverwriteFile(env, paths[0], BytesOfFile(env, paths.at(1)));
    ExpectVerifyToName(paths[0]);
    EXPECT_TRUE(ReadFails(paths[0])) << kind;
    OverwriteFile(env, paths[0], whole);
  }
}

TEST_F(DamagedFolderTest, DamageInOneColdDayLeavesTheOthersAlone) {
  const Path damaged = FirstFile("parquet");
  OverwriteFile(env, damaged, "not what it was");
  Reopen();
  EXPECT_EQ(Fault(Day(1)), "");
  Write({{0, Day(0).min_ms + 1, 1}});
  Write(Days(3, 2));
  store->Checkpoint();
  ErrorOf(ErrorKind::kCorrupt, [&] { store->Settle(); });
  EXPECT_LE(store->status().blocks_to_spill, 1);

  // The way to be rid of it.
  Delete(SelectAll(Day(0)));
  store->Flush();
  EXPECT_EQ(Fault(), "");
  ExpectFlushedFolder(options, *store, expected);
}

TEST_F(DamagedFolderTest, EveryFlushFailsWhileADamagedBlockCannotBeSpilled) {
  const Path damaged = FirstFile("block");
  const std::string whole = BytesOfFile(env, damaged);
  options.warm_bytes = 0;
  std::string bytes = whole;
  bytes.at(64) ^= 1;  // In the chunks, which are not read at the start.
  OverwriteFile(env, damaged, bytes);
  Reopen();
  for (int flush = 0; flush < 3; ++flush) {
    EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { store->Flush(); }), HasSubstr(damaged.string())) << flush;
  }
  ExpectToHeal(damaged, whole);
}

TEST_F(DamagedFolderTest, ALaterFormatIsRefusedByName) {
  for (const char* kind : {"MANIFEST", "log", "block", "day"}) {
    const Path path = FirstFile(kind);
    const std::string whole = BytesOfFile(env, path);
    // The last bytes of a block say where its frame is.
    const uint64_t offset = path.extension() == ".block"
                                ? ByteReader(std::string_view(whole).substr(whole.size() - 8)).Fixed<uint64_t>()
                                : 0;
    std::string header = whole.substr(offset, 12);
    header[3] = kFormatVersion + 1;
    std::string place;
    AppendFixed(place, offset);
    AppendFixed(header, Checksum(header, Checksum(place)));
    OverwriteFile(env, path, std::string(whole).replace(offset, header.size(), header));

    const auto names_it =
        testing::AllOf(HasSubstr(path.string()), HasSubstr("format version " + std::to_string(kFormatVersion + 1)));
    EXPECT_THAT([&] { ContentsOf(Reopen()); }, testing::ThrowsMessage<Error>(names_it));
    store.reset();
    try {
      EXPECT_THAT(VerifyFolder(options).faults, Contains(names_it));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), names_it);
    }
    OverwriteFile(env, path, whole);
  }
  Reopen();
  EXPECT_EQ(Fault(), "");
}

}  // namespace
}  // namespace kiln::storage

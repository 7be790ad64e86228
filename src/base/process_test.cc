#include "base/process.h"

#include <gmock/gmock.h>

#include <csignal>

#include "base/env.h"
#include "base/error.h"

namespace kiln {
namespace {

TEST(ChildProcess, CapturesBothStreamsAndTheStatus) {
  ChildProcess child({"sh", "-c", R"(printf '%s %s' "$1" "$HOME"; printf oops >&2; exit 3)", "sh", "$(a b)"},
                     {.environment = {"HOME=/nowhere"}});
  EXPECT_EQ(child.Wait(), 3);
  EXPECT_EQ(child.Output(), "$(a b) /nowhere");
  EXPECT_EQ(child.Errors(), "oops");
  EXPECT_FALSE(child.Running());
}

TEST(ChildProcess, RedirectsMoreThanAPipeHolds) {
  const TemporaryDirectory directory;
  const std::filesystem::path file = directory.path() / "zeros";
  ASSERT_EQ(ChildProcess({"head", "-c", "300000", "/dev/zero"}, {.output = file}).Wait(), 0);
  ChildProcess reader({"cat"}, {.input = file});
  EXPECT_EQ(reader.Wait(), 0);
  EXPECT_EQ(reader.Output(), std::string(300000, '\0'));
}

TEST(ChildProcess, ReadsNothingBackFromADevice) {
  ChildProcess child({"echo"}, {.output = "/dev/full"});
  EXPECT_NE(child.Wait(), 0);
  EXPECT_EQ(child.Output(), "");
}

TEST(ChildProcess, EndsBySignalOrWithItsOwner) {
  ChildProcess signalled({"sleep", "600"});
  EXPECT_TRUE(signalled.Running());
  signalled.Signal(SIGTERM);
  EXPECT_EQ(signalled.Wait(), 128 + SIGTERM);

  const pid_t abandoned = ChildProcess({"sleep", "600"}).pid();
  EXPECT_FALSE(std::filesystem::exists("/proc/" + std::to_string(abandoned)));
}

TEST(ChildProcess, NamesAProgramThatCannotRun) {
  EXPECT_THAT([] { ChildProcess({"/no/such/program"}).Wait(); },
              testing::ThrowsMessage<Error>("cannot run /no/such/program: No such file or directory"));
}

}  // namespace
}  // namespace kiln

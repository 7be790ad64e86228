#include "cli/gpu_flags.h"

#include <gmock/gmock.h>

namespace kiln::cli {
namespace {

TEST(GpuFlagsTest, NameCardsAndTheLibrary) {
  using testing::ElementsAre, testing::FieldsAre, testing::IsEmpty;
  EXPECT_THAT(GpuChoiceOf({}), FieldsAre(false, IsEmpty(), ""));
  EXPECT_THAT(GpuChoiceOf({{{"gpus", "all"}}}), FieldsAre(true, IsEmpty(), "libnccl.so.2"));
  EXPECT_THAT(GpuChoiceOf({{{"gpus", "2, 0,2"}, {"nccl", "/a.so"}}}), FieldsAre(false, ElementsAre(2, 0, 2), "/a.so"));
  EXPECT_THAT(GpuChoiceOf({{{"gpus", "1"}, {"nccl", "off"}}}), FieldsAre(false, ElementsAre(1), ""));
}

TEST(GpuFlagsTest, RefuseWhatNamesNoCards) {
  std::string too_many = "0";
  for (int i = 0; i < 64; ++i) too_many += ",0";
  for (const char* bad : {"", "-1", "0,all", "one", "0-3", "1.5", "99999999999", too_many.c_str()}) {
    const Arguments arguments = {{{"gpus", bad}}};
    EXPECT_THAT([&] { GpuChoiceOf(arguments); }, testing::ThrowsMessage<UsageError>(testing::HasSubstr("--gpus")))
        << bad;
  }
  EXPECT_THROW(GpuChoiceOf({{{"gpus", "all"}, {"device", "cpu"}}}), UsageError);
}

}  // namespace
}  // namespace kiln::cli

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/env.h"
#include "base/error.h"
#include "stream/kafka_settings.h"

namespace kiln::stream {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::FieldsAre;

TEST(KafkaSettings, KeepCommasAndEqualsSignsInValues) {
  EXPECT_THAT(ParseKafkaSettings("debug=broker,topic, sasl.password = a=b", "flag"),
              ElementsAre(FieldsAre("debug", "broker,topic", "flag, item 1"),
                          FieldsAre("sasl.password", "a=b", "flag, item 2")));
  EXPECT_THROW(ParseKafkaSettings("debug", "flag"), Error);
}

TEST(KafkaSettings, AreReadFromAFileHoweverItWasSaved) {
  const std::string text = "# mine\r\n\r\n! too\r\n sasl.username = kiln \r\nsasl.password=a#b=c,d";
  std::string utf16 = "\xff\xfe";
  for (const char c : text) utf16 += {c, '\0'};
  const TemporaryDirectory directory;
  for (const std::string& bytes : {text, "\xef\xbb\xbf" + text, utf16}) {
    Env::System().Create(directory.path() / "f")->Append(bytes);
    EXPECT_THAT(ReadKafkaSettings(directory.path() / "f"),
                ElementsAre(FieldsAre("sasl.username", "kiln", EndsWith("f, line 4")),
                            FieldsAre("sasl.password", "a#b=c,d", EndsWith("f, line 5"))));
  }
}

}  // namespace
}  // namespace kiln::stream

#include "base/bytes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kiln {
namespace {

using namespace std::string_literals;

auto ThrowsCorrupt() { return testing::Throws<Error>(testing::Property(&Error::kind, ErrorKind::kCorrupt)); }

TEST(BytesTest, WritesTheBytesThatStoredFilesHold) {
  std::string bytes;
  AppendVarint(bytes, 300);
  AppendSignedVarint(bytes, -2);
  AppendString(bytes, "a\0"s);
  AppendFixed(bytes, uint16_t{0x0102});
  EXPECT_EQ(bytes, "\xac\x02\x03\x02\x61\x00\x02\x01"s);
}

TEST(BytesTest, ReadsBackNumbersAroundEveryPowerOfTwo) {
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t power = uint64_t{1} << bit;
    for (const uint64_t value : {power - 1, power, -power, ~power}) {
      std::string bytes;
      AppendVarint(bytes, value);
      AppendSignedVarint(bytes, static_cast<int64_t>(value));
      AppendFixed(bytes, value);
      ByteReader reader(bytes);
      EXPECT_EQ(reader.Varint(), value);
      EXPECT_EQ(reader.SignedVarint(), static_cast<int64_t>(value));
      EXPECT_EQ(reader.Fixed<uint64_t>(), value);
      EXPECT_TRUE(reader.empty());
    }
  }
}

TEST(BytesTest, RefusesWhatIsCutShortOrEndless) {
  std::string bytes;
  AppendString(bytes, std::string(200, 'x'));
  EXPECT_EQ(ByteReader(bytes).Count(), 200);
  for (size_t size = 0; size < bytes.size(); ++size) {
    const std::string_view part(bytes.data(), size);
    EXPECT_THAT([&] { ByteReader(part).String(); }, ThrowsCorrupt()) << size;
    EXPECT_THAT([&] { ByteReader(part).Count(); }, ThrowsCorrupt()) << size;
  }
  EXPECT_THAT([] { ByteReader(std::string(10, '\x80') + '\x01').Varint(); }, ThrowsCorrupt());
}

}  // namespace
}  // namespace kiln

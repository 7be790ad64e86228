#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "codec/check.h"
#include "codec/chunk_reader.h"
#include "codec/decoder.h"
#include "codec/encoder.h"
#include "codec/test_samples.h"

namespace kiln::codec {
namespace {

struct Encoded {
  explicit Encoded(const Samples& samples) : chunk(EncodeChunk(samples.times_ms, samples.values, words)) {}
  ChunkReader<WordPlanes> reader() const { return {chunk, words.data()}; }

  std::vector<uint64_t> words;
  Chunk chunk;
};

std::vector<uint64_t> Bits(const std::vector<double>& values) {
  std::vector<uint64_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), BitsOf);
  return bits;
}

void ExpectRoundTrip(const Samples& samples) {
  const Encoded encoded(samples);
  ASSERT_TRUE(IsWellFormed(encoded.chunk, encoded.words));
  if (!encoded.words.empty()) {
    ASSERT_FALSE(IsWellFormed(encoded.chunk, std::span(encoded.words).first(encoded.words.size() - 1)));
  }
  Samples decoded;
  DecodeChunk(encoded.chunk, encoded.words.data(), {}, decoded);
  ASSERT_EQ(decoded.times_ms, samples.times_ms);
  ASSERT_EQ(Bits(decoded.values), Bits(samples.values));
  const auto reader = encoded.reader();
  for (int i = 0; i < encoded.chunk.count; ++i) {
    ASSERT_EQ(reader.TimeAt(i), samples.times_ms[i]);
    ASSERT_EQ(BitsOf(reader.ValueAt(i)), BitsOf(samples.values[i]));
    ASSERT_EQ(reader.CountThrough(samples.times_ms[i]), i + 1);
    ASSERT_EQ(reader.CountThrough(samples.times_ms[i] - 1), i);
  }
}

template <typename Value>
Samples EverySecond(int count, Value value) {
  Samples samples;
  for (int i = 0; i < count; ++i) samples.Add(1000 * i, value(i));
  return samples;
}

class CodecTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, CodecTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(CodecTest, ReturnsAwkwardSamplesBitForBit) {
  std::set<Encoding> encodings;
  int flags = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const size_t count = seed % 3 == 0 ? kChunkSamplesMax : 1 + random() % (seed % 3 == 1 ? 130 : kChunkSamplesMax);
    const Samples samples = RandomSamples(random, count, seed % 2 == 0 ? -5000 : 1798189505800, 1 + random() % 30000);
    ASSERT_NO_FATAL_FAILURE(ExpectRoundTrip(samples));
    const Encoded encoded(samples);
    encodings.insert(encoded.chunk.encoding);
    flags |= encoded.chunk.flags;
  }
  EXPECT_EQ(encodings.size(), 5);
  EXPECT_EQ(flags, 127 & ~Chunk::kPlainTimes);
}

TEST_P(CodecTest, ReturnsArbitraryBitsAmongDecimals) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    std::mt19937_64 random(seed);
    const uint64_t rarity = 1 + seed % 20;
    ASSERT_NO_FATAL_FAILURE(ExpectRoundTrip(EverySecond(1 + static_cast<int>(random() % 1024), [&](int i) {
      const uint64_t bits = random() | (seed % 2 == 0 ? 0x7ff0000000000000 : 0);
      return random() % rarity == 0 ? FromBits(bits) : i / 100.0;
    })));
  }
}

TEST_P(CodecTest, ReturnsTheLargestDecimals) {
  constexpr auto kLargest = static_cast<double>(kDecimalLimit - 1);
  ExpectRoundTrip(EverySecond(1024, [](int i) { return i % 3 == 0 ? kLargest - i : i - kLargest; }));
  ExpectRoundTrip(EverySecond(1024, [](int i) { return i < 70 ? i - kLargest : kLargest - 1024 + i; }));
  ExpectRoundTrip(EverySecond(1024, [](int i) { return kLargest - 1000 + i; }));
}

TEST_P(CodecTest, ReturnsBurstsOfTimesAcrossTheLongestSpan) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    std::set<int64_t> times = {0, kChunkSpanMsMax - 1};
    for (const size_t count = 2 + random() % 1023; times.size() < count;) {
      const auto near = static_cast<int64_t>(random() % (kChunkSpanMsMax >> random() % 28));
      times.insert(seed % 2 == 0 ? near : kChunkSpanMsMax - 1 - near);
    }
    ASSERT_NO_FATAL_FAILURE(ExpectRoundTrip({{times.begin(), times.end()}, std::vector<double>(times.size(), 1)}));
  }
}

TEST_P(CodecTest, DecodesOnlyTheRangeAskedFor) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const Samples samples = RandomSamples(random, 1 + random() % 1024, 0, 100);
    const auto [from, to] = std::minmax({random() % 150'000, random() % 150'000});
    const TimeRange range{static_cast<int64_t>(from), static_cast<int64_t>(to)};
    Samples expected;
    for (size_t i = 0; i < samples.size(); ++i) {
      if (range.Overlaps({samples.times_ms[i], samples.times_ms[i]})) {
        expected.Add(samples.times_ms[i], samples.values[i]);
      }
    }
    const Encoded encoded(samples);
    Samples decoded;
    DecodeChunk(encoded.chunk, encoded.words.data(), range, decoded);
    ASSERT_EQ(decoded.times_ms, expected.times_ms);
    ASSERT_EQ(Bits(decoded.values), Bits(expected.values));
  }
}

TEST(ChunkReaderTest, SumsRangesInAnyOrder) {
  std::set<Encoding> encodings;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    std::mt19937_64 random(seed);
    const Encoded encoded(RandomSamples(random, 1 + random() % 1024, 0, 100));
    const ChunkReader<WordPlanes> reader(encoded.chunk, encoded.words.data());
    if (!encoded.chunk.packed() || reader.flat()) continue;
    encodings.insert(encoded.chunk.encoding);
    const int count = encoded.chunk.count;
    for (int turn = 0, end = 0; turn < 30; ++turn) {
      const int begin = random() % 5 == 0 ? static_cast<int>(random() % count) : end % count;
      end = std::min(count, begin + 1 + static_cast<int>(random() % (2 << random() % 10)));
      int64_t expected = 0;
      for (int i = begin; i < end; ++i) expected += reader.DecimalAt(i);
      ASSERT_EQ(reader.SumDecimals(begin, end), expected) << seed << ": " << begin << " to " << end;
    }
  }
  EXPECT_EQ(encodings.size(), 2);
}

TEST(ChunkSizeTest, FollowsTheInformationInTheValues) {
  std::mt19937_64 random(1);
  const auto words = [](auto value) { return Encoded(EverySecond(1024, value)).words.size(); };
  constexpr size_t kHeaders = 8;
  EXPECT_EQ(words([](int) { return 312.456; }), 0);
  EXPECT_EQ(words([](int) { return NAN; }), 1);
  EXPECT_EQ(words([](int i) { return i == 1023 ? StaleMarker() : 1; }), 3);
  EXPECT_EQ(words([&](int) { return static_cast<double>(random() % 101); }), kHeaders + 16 * 7);
  EXPECT_EQ(words([&](int) { return static_cast<double>(600'000 + random() % 16'000) / 1000; }), kHeaders + 16 * 14);
  EXPECT_EQ(words([&](int) { return static_cast<double>((random() % 4) << 20); }), kHeaders + 16 * 2);
  EXPECT_EQ(words([](int i) { return 1e12 + 700'001.0 * i; }), 16 + kHeaders);
  // An outlier widens its own group only.
  EXPECT_EQ(words([](int i) { return i == 500 ? 808334905 : i % 2; }), kHeaders + 15 + 30);
}

TEST(ChunkSizeTest, AGapCostsOnlyItsOwnGroup) {
  Samples samples;
  for (int i = 0; i < 1024; ++i) samples.Add(1000 * i + (i > 500 ? 60'000 : 0), 1);
  EXPECT_EQ(Encoded(samples).words.size(), 1 + 8 + 16);
}

}  // namespace
}  // namespace kiln::codec

#include "compute/simd/keyed_window.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "codec/encoder.h"
#include "codec/page.h"

namespace kiln::compute {
namespace {

// One series with a sample each millisecond: these chunks, and then a page.
class KeyedWindowTest : public ::testing::Test {
 protected:
  bool Survey(const std::vector<std::vector<double>>& chunks, const std::vector<double>& in_page = {}) {
    words_.assign(chunks.size() * codec::kChunkWords, 0);
    int64_t first_ms = 0;
    for (size_t i = 0; i < chunks.size(); ++i) {
      std::vector<int64_t> times_ms(chunks[i].size());
      std::iota(times_ms.begin(), times_ms.end(), first_ms);
      first_ms += std::ssize(times_ms);
      const codec::Chunk chunk = codec::EncodeChunk(times_ms, chunks[i], words_);
      std::memcpy(&words_[i * codec::kChunkWords], &chunk, sizeof chunk);
    }
    codec::Page page = {.first_ms = first_ms};
    std::iota(std::begin(page.offsets_ms), std::end(page.offsets_ms), 0);
    std::ranges::copy(in_page, page.values);
    const SeriesView series = {.head = {0, static_cast<uint32_t>(chunks.size()), static_cast<uint32_t>(words_.size()),
                                        static_cast<uint32_t>(in_page.size())}};
    words_.resize(words_.size() + codec::kPageWords);
    std::memcpy(&words_[series.head.page], &page, sizeof page);
    const PartitionView partition = {words_.data()};
    return window.Survey({&series, &partition, nullptr}, 0, {0, kTimeMsMax});
  }

  static std::vector<double> Alternating(double first, double second, size_t count = 100) {
    std::vector<double> values(count, first);
    for (size_t i = 1; i < count; i += 2) values[i] = second;
    return values;
  }

  KeyedWindow window;

 private:
  std::vector<uint64_t> words_;
};

TEST_F(KeyedWindowTest, PutsChunksAndThePageOnTheFinestScale) {
  ASSERT_TRUE(Survey({Alternating(4, 12), Alternating(-0.25, 0.02), {7, 7}}, {12.5, StaleMarker(), 0}));
  EXPECT_EQ(window.samples(), 204);
  EXPECT_EQ(window.top_key(), 1275);
  EXPECT_EQ(window.ValueOf(0), -0.25);
  EXPECT_EQ(window.ValueOf(27), 0.02);
  ASSERT_EQ(window.packed_parts().size(), 2);
  EXPECT_EQ(window.packed_parts()[0].first_key, 425);
  EXPECT_EQ(window.packed_parts()[0].key_step, 800);
  EXPECT_THAT(window.PutPlainKeys(), ::testing::ElementsAre(725, 725, 1275, 25));
}

TEST_F(KeyedWindowTest, HasNoKeysForValuesOffTheScale) {
  for (const double value : {0.125, -0.0, std::nan(""), HUGE_VAL, 1e17}) {
    EXPECT_FALSE(Survey({Alternating(1.5, 2.25)}, {value})) << value;
  }
  EXPECT_FALSE(Survey({}, {StaleMarker()}));
}

TEST_F(KeyedWindowTest, HasKeysUpToItsLimits) {
  EXPECT_TRUE(Survey({Alternating(0, 1), {KeyedWindow::kNoKey - 1}}));
  EXPECT_FALSE(Survey({Alternating(0, 1), {KeyedWindow::kNoKey}}));
  EXPECT_TRUE(Survey({Alternating(0, (1 << KeyedWindow::kCodeBitsMax) - 1)}));
  EXPECT_FALSE(Survey({Alternating(0, (1 << KeyedWindow::kCodeBitsMax) + 1)}));

  std::vector chunks(KeyedWindow::kKeysMax / codec::kChunkSamplesMax, Alternating(1, 2, codec::kChunkSamplesMax));
  EXPECT_TRUE(Survey(chunks));
  EXPECT_FALSE(Survey(chunks, {1}));
}

}  // namespace
}  // namespace kiln::compute

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "codec/encoder.h"
#include "compute/window_scan.h"

namespace kiln::compute {
namespace {

// Each list is a chunk of its own.
bool SumNeedsSequence(const std::vector<std::vector<double>>& chunks) {
  SumState state;
  for (const std::vector<double>& values : chunks) {
    std::vector<int64_t> times_ms(values.size());
    std::iota(times_ms.begin(), times_ms.end(), 0);
    std::vector<uint64_t> words;
    const codec::Chunk chunk = codec::EncodeChunk(times_ms, values, words);
    AddSamples(state, WindowFunction::kSum, codec::ChunkReader<ScalarKernels>(chunk, words.data()), 0, chunk.count);
  }
  return state.NeedsSequence({});
}

TEST(SumStateTest, IsRecomputedWhereTheOrderOfAdditionsShows) {
  EXPECT_TRUE(SumNeedsSequence({{0.1, 0.2, -0.3, 0, 0, 0}}));
  EXPECT_TRUE(SumNeedsSequence({{0.1, 0.2, 0.3, 0.4}, {-1}}));
  EXPECT_TRUE(SumNeedsSequence({{1e100, M_PI}, {-1e100}}));
  EXPECT_TRUE(SumNeedsSequence({{1e308, 1e308, -HUGE_VAL}}));
}

// A recomputation reads the whole window again at each step, so common data must not ask for one.
TEST(SumStateTest, IsNotRecomputedOtherwise) {
  EXPECT_FALSE(SumNeedsSequence({{0, 0, 0}}));
  EXPECT_FALSE(SumNeedsSequence({{1, -1, 2, -2, 1, -1, 2, -2, 0, 0}, {5, 5}, {-10}}));
  EXPECT_FALSE(SumNeedsSequence({{0.5, -0.25, M_PI}}));
  EXPECT_FALSE(SumNeedsSequence({{HUGE_VAL, 1}, {-HUGE_VAL}, {NAN}}));
}

}  // namespace
}  // namespace kiln::compute

#include "compute/bins/bin_ring.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>

#include "compute/test_hardware.h"

namespace kiln::compute {
namespace {

class BinRingTest : public testing::TestWithParam<std::string> {};

void ExpectBinHolds(const Bin& bin, const std::vector<double>& values) {
  double sum = 0;
  double min = NAN;
  double max = NAN;
  for (const double value : values) {
    sum += value;
    min = std::fmin(min, value);
    max = std::fmax(max, value);
  }
  const auto is_same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  ASSERT_EQ(bin.count, values.size());
  ASSERT_PRED2(is_same, bin.sum, sum);
  ASSERT_PRED2(is_same, bin.Min(), min);
  ASSERT_PRED2(is_same, bin.Max(), max);
}

// The groups grow from a table with many copies, through one with a single copy, to none.
TEST_P(BinRingTest, HoldsWhatAPlainListWould) {
  const TestHardware hardware(GetParam());
  if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
  constexpr uint32_t kSlots = 8;
  constexpr uint32_t kBinMs = 250;
  const auto ring = hardware.accelerator() ? hardware.accelerator()->NewBinRing(kSlots) : NewSimdBinRing(kSlots);
  std::mt19937_64 random(1);
  std::map<std::pair<uint32_t, int64_t>, std::vector<double>> expected;
  int64_t first_bin = -13;
  for (const uint32_t group_count : {1, 3, 8, 100, 447, 1024, 3584, 5000}) {
    ring->Reserve(group_count);
    for (const size_t count : {1, 5'000, 150'000}) {
      const uint32_t skipped = random() % kSlots;
      const BinRange bins = {first_bin + skipped,
                             count > 5'000 ? 1 : 1 + static_cast<uint32_t>(random() % (kSlots - skipped))};
      std::vector<uint32_t> groups(count);
      std::vector<uint32_t> offsets_ms(count);
      std::vector<double> values(count);
      for (size_t i = 0; i < count; ++i) {
        groups[i] = random() % group_count;
        offsets_ms[i] = random() % (bins.count * kBinMs);
        // Quarters add up exactly in any order.
        values[i] = static_cast<double>(random() % 4001) / 4 - 500;
        if (groups[i] % 7 == 2 && random() % 3 == 0)
          values[i] = std::array<double, 4>{NAN, HUGE_VAL, -HUGE_VAL, -0.0}[random() % 4];
        expected[{groups[i], bins.first + offsets_ms[i] / kBinMs}].push_back(values[i]);
      }
      ring->Add({bins, kBinMs, groups, offsets_ms, values});
    }

    std::vector<uint32_t> all(group_count);
    std::iota(all.begin(), all.end(), 0);
    const std::vector<Bin> found = ring->Read(all, {first_bin, kSlots});
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_NO_FATAL_FAILURE(ExpectBinHolds(found[i], expected[{i / kSlots, first_bin + int64_t(i % kSlots)}])) << i;
    }
    ring->Clear({first_bin, kSlots});
    ring->Write({first_bin, kSlots}, found);
    ring->Clear({first_bin, 3});
    first_bin += 3;
  }
}

INSTANTIATE_TEST_SUITE_P(Hardware, BinRingTest, testing::ValuesIn(TestDeviceNames()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace kiln::compute

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "ingest/testing.h"
#include "target.h"

namespace kiln::fuzz {
namespace {

class FuzzTest : public testing::TestWithParam<Target> {
 protected:
  static bool IsAccepted(const std::string& input) {
    try {
      return GetParam().Run(input);
    } catch (const std::exception& fault) {
      ADD_FAILURE() << fault.what() << "\nfor the input " << absl::CEscape(input);
      return false;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Targets, FuzzTest, testing::ValuesIn(AllTargets()),
                         [](const auto& target) { return std::string(target.param.name); });

TEST(SavedInputs, AreRefusedIfTheirNamesSaySo) {
  for (const Target& target : AllTargets()) {
    for (const auto& [name, input] : target.Saved()) EXPECT_EQ(target.Run(input), !name.starts_with("bad-")) << name;
  }
}

TEST_P(FuzzTest, SeedsFindingsAndTheirMutationsAreReadOrRefused) {
  constexpr int kMutationsPerParser = 300;
  std::map<char, Inputs> seeds;
  for (const std::string& seed : GetParam().Seeds()) seeds[seed[0]].push_back(seed);
  ASSERT_EQ(seeds.size(), GetParam().parsers.size());
  std::mt19937_64 random(1);
  for (const Parser& parser : GetParam().parsers) {
    const Inputs& own = seeds[parser.letter];
    ASSERT_GT(std::ranges::count_if(own, IsAccepted), 0) << "no seed reaches the end of parser " << parser.letter;
    for (int i = 0; i < kMutationsPerParser && !HasFailure(); ++i) {
      IsAccepted(parser.letter + ingest::Mutated(own[random() % own.size()].substr(1), random));
    }
  }
}

}  // namespace
}  // namespace kiln::fuzz

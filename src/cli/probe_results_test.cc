#include "cli/probe_results.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "probe/names.h"

namespace kiln::cli {
namespace {

TEST(ProbeResults, ReachTheAgentExactlyAndTheTerminalHarmlessly) {
  const std::vector<Measured> cards = {
      {{{"gpu", "3"}, {"modelName", "H\"200\x1b[2J"}},
       1'798'189'505'801,
       {{std::string(probe::kMemoryReadSeries), 4.5123456789e12}, {std::string(probe::kLaunchSeries), 7.3e-6}}},
      {{{"UUID", "MIG-1"}}, 5, {{std::string(probe::kEnergySeries), 600}}}};
  EXPECT_EQ(ReadProbeJson(ProbeJson(cards)), cards);
  EXPECT_THROW(ReadProbeJson(ProbeJson(cards).substr(0, 40)), Error);
  EXPECT_EQ(ProbeTable(std::span(cards).first(1)),
            "GPU 3, H\"200\\x1b[2J\n  memory read          4512.3 GB/s\n  launch and wait         7.3 µs\n");
}

}  // namespace
}  // namespace kiln::cli

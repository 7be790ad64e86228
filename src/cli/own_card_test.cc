#include "cli/own_card.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/test_peers.h"
#include "gpu/test_nvml.h"

namespace kiln::cli {
namespace {

TEST(OwnCardTest, ShowsOnlyItsCardInBaseUnits) {
  const gpu::FakeNvml fake(3);
  fake.Set("1 bus_id 00000000:AB:00.0\n1 uuid GPU-own\n1 power 412000\n1 gpu_util 50\n1 temperature unsupported");
  const auto nvml = fake.Open();
  EXPECT_THROW(OwnCard(nvml, {"00000000:CD:00.0"}), Error);

  const OwnCard card(nvml, {"00000000:ab:00.0"});
  const auto shows = [&](std::string_view line) {
    return Eventually([&] { return card.MetricsText().find(line) != std::string::npos; });
  };
  EXPECT_TRUE(shows("gauge\nkiln_device_power_watts{card=\"GPU-own\"} 412\n#"));
  EXPECT_TRUE(shows("kiln_device_utilization_ratio{card=\"GPU-own\"} 0.5\n"));
  EXPECT_TRUE(shows("kiln_device_sm_clock_hertz{card=\"GPU-own\"} 1980000000\n"));
  EXPECT_THAT(card.MetricsText(), testing::Not(testing::ContainsRegex("temperature|DCGM")));
  fake.Set("1 clock_events 68");
  EXPECT_TRUE(Eventually([&] { return card.ClockEvents() == 68; }));
}

TEST(OwnCardTest, ShowsEachCardOfSeveralShardsOnce) {
  const gpu::FakeNvml fake(3);
  fake.Set("0 bus_id 00000000:0A:00.0\n0 uuid GPU-a\n0 power 100000\n0 clock_events 4");
  fake.Set("2 bus_id 00000000:0C:00.0\n2 uuid GPU-c\n2 power 300000\n2 clock_events 64");
  const OwnCard cards(fake.Open(), {"00000000:0C:00.0", "00000000:0A:00.0", "00000000:0C:00.0"});
  EXPECT_TRUE(Eventually([&] { return cards.ClockEvents() == 68; }));
  EXPECT_THAT(cards.MetricsText(), testing::HasSubstr("gauge\nkiln_device_power_watts{card=\"GPU-a\"} 100\n"
                                                      "kiln_device_power_watts{card=\"GPU-c\"} 300\n#"));
}

}  // namespace
}  // namespace kiln::cli

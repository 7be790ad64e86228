#include "cli/access_flags.h"

#include <gmock/gmock.h>

#include "access/testing.h"

namespace kiln::cli {
namespace {

TEST(AccessFlags, ServingBeyondLoopbackTakesTokensOrAFlag) {
  const access::TestTokens tokens;
  const auto objection = [&](const char* address, FlagValues flags = {}) -> std::string {
    flags["data"] = tokens.path().parent_path();
    try {
      GuardOptionsOf({std::move(flags)}, *server::Address::Parse(address));
      return "none";
    } catch (const std::exception& error) {
      return error.what();
    }
  };
  for (const char* address : {"0.0.0.0:1", ":1", "[::]:1", "192.0.2.1:1", "[2001:db8::1]:1"}) {
    EXPECT_THAT(objection(address), testing::HasSubstr("give --allow-anonymous")) << address;
  }
  for (const char* address : {"localhost:1", "127.8.9.1:1", "[::1]:1"})
    EXPECT_EQ(objection(address), "none") << address;
  EXPECT_EQ(objection(":1", {{"allow-anonymous", "true"}}), "none");
  EXPECT_THAT(objection(":1", {{"allow-anonymous", "true"}, {"tokens", tokens.path()}}),
              testing::HasSubstr("cannot read"));
  tokens.Add("grafana", "read");
  EXPECT_EQ(objection(":1"), "none");
}

}  // namespace
}  // namespace kiln::cli

#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

// For tests: the other programs that Kiln must work with, as tools/peers gets them.
namespace kiln {

std::filesystem::path PeersFolder();
// `name` is one that tools/peers takes.
std::string PeerProgram(std::string_view name);

// Says which of the programs are absent, and how to get them. Empty if none is.
std::string MissingPeers(std::initializer_list<std::string_view> names);
bool IsContinuousIntegration();

// In a test or its SetUp: skips the test unless all the programs are there. With CI=true it fails instead.
#define KILN_NEEDS_PEERS(...)                                                                \
  do {                                                                                       \
    if (const std::string missing = ::kiln::MissingPeers({__VA_ARGS__}); !missing.empty()) { \
      ASSERT_FALSE(::kiln::IsContinuousIntegration()) << missing;                            \
      GTEST_SKIP() << missing;                                                               \
    }                                                                                        \
  } while (false)

// Polls until `condition` holds, which a failure to connect does not. False after two minutes.
bool Eventually(const std::function<bool()>& condition);

}  // namespace kiln

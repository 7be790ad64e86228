#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "harness.h"

// The other programs that Kiln must work with, as tools/peers gets them.
namespace kiln::end_to_end {

// `name` is "prometheus", "promtool", "alertmanager" or "opentelemetry-python".
std::string PeerProgram(std::string_view name);

// Says which of the programs are absent, and how to get them. Empty if none is.
std::string MissingPeers(std::initializer_list<std::string_view> names);
bool IsContinuousIntegration();

// In a test or its SetUp: skips the test unless all the programs are there. With CI=true it fails instead.
#define KILN_NEEDS_PEERS(...)                                                                            \
  do {                                                                                                   \
    if (const std::string missing = ::kiln::end_to_end::MissingPeers({__VA_ARGS__}); !missing.empty()) { \
      ASSERT_FALSE(::kiln::end_to_end::IsContinuousIntegration()) << missing;                            \
      GTEST_SKIP() << missing;                                                                           \
    }                                                                                                    \
  } while (false)

// A real Prometheus 3 on a free port, with a folder of its own. It ends with this object.
class Prometheus {
 public:
  // `config` is the text of its prometheus.yml. Returns once it is ready, and throws if it does not get there.
  explicit Prometheus(std::string_view config = "", const Words& flags = {});

  ChildProcess& process() { return *process_; }
  server::HttpClient& client() { return *client_; }
  std::string url() const { return "http://" + address_; }
  const std::string& address() const { return address_; }

 private:
  TemporaryDirectory directory_;
  std::string address_;
  std::optional<ChildProcess> process_;
  std::optional<server::HttpClient> client_;
};

}  // namespace kiln::end_to_end

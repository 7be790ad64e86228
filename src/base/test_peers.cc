#include "base/test_peers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace kiln {

std::filesystem::path PeersFolder() {
  const char* chosen = std::getenv("KILN_PEERS");
  return std::filesystem::absolute(chosen != nullptr && *chosen != '\0' ? chosen : ".cache/peers");
}

std::string PeerProgram(std::string_view name) { return PeersFolder() / "bin" / name; }

std::string MissingPeers(std::initializer_list<std::string_view> names) {
  std::vector<std::string_view> missing;
  for (const std::string_view name : names) {
    if (!std::filesystem::exists(PeerProgram(name))) missing.push_back(name);
  }
  if (missing.empty()) return "";
  return fmt::format("needs {0} in {1}: run `tools/peers {0}`", fmt::join(missing, " "),
                     (PeersFolder() / "bin").string());
}

bool IsContinuousIntegration() {
  const char* ci = std::getenv("CI");
  return ci != nullptr && std::string_view(ci) == "true";
}

bool Eventually(const std::function<bool()>& condition) {
  for (const Stopwatch waited; waited.Seconds() < 120; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    try {
      if (condition()) return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
    }
  }
  return false;
}

}  // namespace kiln

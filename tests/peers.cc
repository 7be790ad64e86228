#include "peers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <vector>

#include "base/error.h"

namespace kiln::end_to_end {
namespace {

constexpr int kStartAttempts = 5;

std::filesystem::path PeersFolder() {
  const char* chosen = std::getenv("KILN_PEERS");
  return std::filesystem::absolute(chosen != nullptr && *chosen != '\0' ? chosen : ".cache/peers");
}

}  // namespace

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

Prometheus::Prometheus(std::string_view config, const Words& flags) {
  Words words = {PeerProgram("prometheus"), "--config.file=" + WriteFile(directory_.path() / "prometheus.yml", config),
                 "--storage.tsdb.path=" + (directory_.path() / "data").string()};
  // Only Debian's build has this flag, and only with it does tools/peers unpack the folder.
  const std::filesystem::path pages = PeersFolder() / "share/prometheus/web";
  if (std::filesystem::exists(pages)) words.push_back("--web.local-assets=" + pages.string());
  words.insert(words.end(), flags.begin(), flags.end());
  words.emplace_back();

  // Another test may take the port first.
  for (int attempt = 0; attempt < kStartAttempts; ++attempt) {
    address_ = fmt::format("127.0.0.1:{}", FreeLoopbackPort());
    words.back() = "--web.listen-address=" + address_;
    process_.emplace(words);
    client_.emplace(url());
    const auto is_ready = [this] {
      return process_->Errors().find("Server is ready") != std::string::npos && client_->Get("/-/ready").status == 200;
    };
    if (Eventually([&] { return !process_->Running() || is_ready(); }) && process_->Running()) return;
    if (process_->Errors().find("address already in use") == std::string::npos) break;
  }
  throw Error(ErrorKind::kInternal, "Prometheus did not start: " + process_->Errors());
}

}  // namespace kiln::end_to_end

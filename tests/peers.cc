#include "peers.h"

#include <fmt/format.h>

#include "base/error.h"

namespace kiln::end_to_end {
namespace {

constexpr int kStartAttempts = 5;

}  // namespace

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

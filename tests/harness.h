#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/env.h"
#include "base/process.h"
#include "base/test_peers.h"
#include "server/http_client.h"

// Drives the real `kiln`, as a user would.
namespace kiln::end_to_end {

using Words = std::vector<std::string>;

// `arguments` after the path of the program.
Words KilnCommand(Words arguments);

struct Outcome {
  int status = 0;
  std::string output;
  std::string errors;
};
Outcome RunKiln(const Words& arguments, const ChildProcess::Options& options = {});

// `kiln serve` or `kiln demo`, on a free port. Its methods throw if the server does not come up.
class Server {
 public:
  // `serve`, on a folder of its own.
  Server();
  // `launcher` is a command that ends by executing the words after it.
  explicit Server(Words arguments, ChildProcess::Options options = {}, Words launcher = {});

  // Kills it with SIGKILL, runs `meanwhile`, and starts it again on the same port and folder.
  void CrashAndRestart(const std::function<void()>& meanwhile = [] {});
  // Its exit status.
  int Stop(int signal);

  ChildProcess& process() { return *process_; }
  server::HttpClient& client() { return *client_; }
  std::string url() const { return scheme_ + address_; }
  const std::string& address() const { return address_; }
  // Of the first constructor.
  std::string folder() const { return directory_.path() / "data"; }

 private:
  void Start();

  TemporaryDirectory directory_;
  Words launcher_;
  Words arguments_;
  ChildProcess::Options options_;
  std::string scheme_;
  std::string address_ = "127.0.0.1:" + std::to_string(FreeLoopbackPort());
  std::optional<ChildProcess> process_;
  std::optional<server::HttpClient> client_;
};

// By labels, then by time: the bits of each value.
using SeriesBits = std::map<server::Fields, std::map<int64_t, uint64_t>>;

// The result of an instant query, from Kiln or Prometheus. Throws unless it succeeds.
SeriesBits Query(server::HttpClient& client, const std::string& query, int64_t time_ms);

std::string ReadFile(const std::filesystem::path& path);
// Returns `path`.
std::string WriteFile(const std::filesystem::path& path, std::string_view text);

}  // namespace kiln::end_to_end

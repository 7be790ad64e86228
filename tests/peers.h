#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness.h"

namespace kiln::end_to_end {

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

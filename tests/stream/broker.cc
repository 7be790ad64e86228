#include "broker.h"

#include <fmt/format.h>

#include "base/error.h"
#include "net/test_server.h"

namespace kiln::end_to_end {

Broker::Broker() {
  const net::TestCertificate certificate("IP:127.0.0.1");
  Save("certificate.pem", certificate.cert);
  Save("key.pem", certificate.key);
  Save("keys.pem", certificate.key + certificate.cert);
}

std::string Broker::Save(std::string_view name, std::string_view text) const {
  Env::System().Create(PathOf(name))->Append(text);
  return PathOf(name);
}

Words Broker::Java(std::string_view name, const Words& arguments) {
  Words words = {PeerProgram(name),  "-Xmx384m",         "-XX:MaxDirectMemorySize=384m",   "-XX:TieredStopAtLevel=1",
                 "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

void Broker::Launch(const Words& command, const std::function<bool()>& is_ready) {
  Crash();
  process_.emplace(command);
  bool has_started = false;
  Eventually([&] { return !process_->Running() || (has_started = is_ready()); });
  if (!has_started) throw Error(ErrorKind::kInternal, "the broker did not start: " + Log());
}

std::string FreeAddress() { return fmt::format("127.0.0.1:{}", FreeLoopbackPort()); }

}  // namespace kiln::end_to_end

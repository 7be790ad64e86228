#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/env.h"
#include "base/process.h"
#include "base/test_peers.h"
#include "stream/source.h"

namespace kiln::end_to_end {

using Words = std::vector<std::string>;

// "127.0.0.1:PORT"
std::string FreeAddress();

// A real broker on 127.0.0.1, with a folder of its own. It ends with this object. Failures throw.
class Broker {
 public:
  Broker();
  virtual ~Broker() = default;

  // Where it speaks TLS and asks who the client is. Its certificate is its own authority, and serves for clients too.
  const std::string& secure_address() const { return secure_address_; }
  std::string CertificateFile() const { return PathOf("certificate.pem"); }
  std::string KeyFile() const { return PathOf("key.pem"); }

  // What makes `kiln serve` read from it.
  virtual Words Flags() const = 0;
  virtual void CreateTopic(const std::string& topic, int partitions) = 0;
  // Does not wait.
  virtual void Send(const std::string& topic, int partition, const stream::Message& message) = 0;
  // Returns once the broker has all that was sent. After a crash it may have some of it twice.
  virtual void Flush() = 0;
  // All that the partition holds.
  virtual std::vector<stream::Message> Read(const std::string& topic, int partition) = 0;

  // Kills it with SIGKILL, and starts it on the same ports and folder.
  virtual void CrashAndRestart() = 0;
  void Crash() { process_.reset(); }
  void Signal(int signal) { process_->Signal(signal); }

 protected:
  // The command for a class of the peer `name`.
  static Words Java(std::string_view name, const Words& arguments);
  // Returns once `is_ready` holds.
  void Launch(const Words& command, const std::function<bool()>& is_ready);
  std::string Log() const { return process_->Errors(); }
  std::string PathOf(std::string_view name) const { return directory_.path() / name; }
  // Writes a file in its folder, and returns the path.
  std::string Save(std::string_view name, std::string_view text) const;

 private:
  TemporaryDirectory directory_;
  const std::string secure_address_ = FreeAddress();
  std::optional<ChildProcess> process_;
};

}  // namespace kiln::end_to_end

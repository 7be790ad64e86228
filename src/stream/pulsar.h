#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "stream/source.h"

namespace kiln::stream {

struct PulsarOptions {
  std::string url;  // "pulsar://host:6650" or "pulsar+ssl://host:6651"
  Subscription subscription;
  // Each may be empty.
  std::filesystem::path token_file;  // Read again for each connection.
  std::filesystem::path ca_file;
  std::filesystem::path certificate_file;
  std::filesystem::path key_file;
};

// A failover subscription. Throws kBadInput if the URL, a topic's name or a file is wrong. It does not wait for a
// broker.
std::unique_ptr<Source> OpenPulsar(const PulsarOptions& options);

}  // namespace kiln::stream

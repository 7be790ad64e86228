#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "base/process.h"
#include "base/test_peers.h"

namespace kiln::objects {

// For tests, after KILN_NEEDS_PEERS("minio"): a real S3 server on a free port of 127.0.0.1, with one empty bucket.
// It ends with this object, or with the thread that started it.
class Minio {
 public:
  static constexpr std::string_view kBucket = "kiln";

  // Returns once it serves. Puts its credentials in the environment, for this process and its children, so make it
  // before other threads run.
  Minio();

  // For OpenObjectStore and --cold.
  std::string Location(std::string_view prefix = "cold") const;
  const std::string& address() const { return address_; }

  // Connections are refused.
  void Stop();
  // Connections are taken, and nothing is answered.
  void Freeze();
  // Ends either, with the same port and objects. A store that has met the outage may fail for another second.
  void Resume();

  // With their prefix, sorted. The empty objects that stand for folders are left out.
  std::vector<std::string> Keys() const;
  size_t UnfinishedUploads() const;

 private:
  // False if the port was taken.
  bool Start();

  TemporaryDirectory directory_;
  std::string address_;
  std::optional<ChildProcess> process_;
};

}  // namespace kiln::objects

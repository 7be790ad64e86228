#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "objects/s3_location.h"

namespace kiln::objects {

// The requests that Arrow's file system cannot make, through the AWS SDK under it, which Arrow must have started.
// Thread-safe. A failure throws kUnavailable with its bare cause.
class S3Requests {
 public:
  // `certificates` is the path of a bundle, or null.
  S3Requests(S3Location location, double silence_seconds_max, const char* certificates);
  ~S3Requests();

  // False if `only_if_absent` and the key is taken.
  bool Put(std::string_view key, std::string_view bytes, bool only_if_absent);
  std::optional<std::string> Get(std::string_view key);
  // All keys that start with `prefix`.
  std::vector<std::string> List(std::string_view prefix);

 private:
  struct Client;

  std::string InBucket(std::string_view key) const;

  const S3Location location_;
  std::unique_ptr<Client> client_;
};

}  // namespace kiln::objects

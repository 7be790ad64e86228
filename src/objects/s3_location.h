#pragma once

#include <string>
#include <string_view>

namespace kiln::objects {

inline constexpr std::string_view kS3Scheme = "s3://";

// `s3://bucket/prefix?endpoint_override=HOST:PORT&region=NAME&scheme=http`. What is not given is empty.
struct S3Location {
  // The prefix is taken as it stands, as the AWS tools take it. Throws kBadInput, with no secret in the message.
  static S3Location Parse(std::string_view text);

  // With what was not given taken from the AWS environment variables. Throws as Parse does.
  S3Location WithEnvironment() const;
  std::string ToString() const;
  // `bucket/prefix/key`.
  std::string PathOf(std::string_view key) const;

  std::string bucket;
  std::string prefix;    // With no slash at either end.
  std::string endpoint;  // With no scheme.
  std::string region;
  std::string scheme;
};

}  // namespace kiln::objects

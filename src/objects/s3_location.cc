#include "objects/s3_location.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <cstdlib>
#include <vector>

#include "base/error.h"

namespace kiln::objects {
namespace {

// It never quotes the location, which may hold a secret where none belongs.
[[noreturn]] void RefuseLocation(std::string_view cause) {
  throw Error(ErrorKind::kBadInput, fmt::format("bad S3 location: {}", cause));
}

[[noreturn]] void RefuseSecret(std::string_view holder) {
  RefuseLocation(fmt::format("{} must hold no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", holder));
}

// A scheme in front of `text` counts unless the location has one.
void SetEndpoint(S3Location& location, std::string_view source, std::string_view text) {
  if (text.find('@') != std::string_view::npos) RefuseSecret(source);
  std::string scheme;
  if (!RE2::FullMatch(text, R"((?:(https?)://)?((?:[\w.-]+|\[[[:xdigit:]:.]+\])(?::\d{1,5})?(?:/[\w.~-]+)*)/*)",
                      &scheme, &location.endpoint)) {
    RefuseLocation(fmt::format("{} must be like HOST:PORT or https://HOST", source));
  }
  if (location.scheme.empty()) location.scheme = scheme;
}

void SetRegion(S3Location& location, std::string_view source, std::string_view text) {
  if (!RE2::FullMatch(text, R"([\w-]+)")) RefuseLocation(fmt::format("{} must be a name like us-east-1", source));
  location.region = text;
}

void SetOption(S3Location& location, std::string_view option) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(option, absl::MaxSplits('=', 1));
  const auto [name, value] = parts;
  if (name == "endpoint_override") {
    // Only these two of an endpoint's characters are commonly escaped.
    SetEndpoint(location, name, absl::StrReplaceAll(value, {{"%3A", ":"}, {"%3a", ":"}, {"%2F", "/"}, {"%2f", "/"}}));
  } else if (name == "region") {
    SetRegion(location, name, value);
  } else if (name == "scheme") {
    if (value != "http" && value != "https") RefuseLocation("scheme must be http or https");
    location.scheme = value;
  } else {
    RefuseLocation("its only options are endpoint_override, region and scheme; credentials come from the environment");
  }
}

std::string_view VariableOrEmpty(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

S3Location S3Location::Parse(std::string_view text) {
  KILN_CHECK(absl::ConsumePrefix(&text, kS3Scheme));
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(text, absl::MaxSplits('?', 1));
  const auto [path, options] = parts;
  // A secret key may hold slashes.
  if (RE2::PartialMatch(path, "^[^/]*(@|:.*@)")) RefuseSecret("it");

  S3Location location;
  location.bucket = path.substr(0, path.find('/'));
  if (!RE2::FullMatch(location.bucket, R"([[:alnum:]][\w.-]{1,254})")) {
    RefuseLocation("it must be like s3://BUCKET/PREFIX, with a server other than AWS in ?endpoint_override=HOST:PORT");
  }
  const std::vector<std::string_view> folders =
      absl::StrSplit(path.substr(location.bucket.size()), '/', absl::SkipEmpty());
  for (const std::string_view folder : folders) {
    if (folder == "." || folder == ".." || !RE2::FullMatch(folder, R"(\P{Cc}+)")) {
      RefuseLocation("its prefix must be UTF-8 text, with no folder named . or ..");
    }
  }
  location.prefix = absl::StrJoin(folders, "/");
  for (const std::string_view option : absl::StrSplit(options, '&', absl::SkipEmpty())) SetOption(location, option);
  return location;
}

S3Location S3Location::WithEnvironment() const {
  S3Location location = *this;
  for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) {
    const std::string_view value = VariableOrEmpty(name);
    if (location.endpoint.empty() && !value.empty()) SetEndpoint(location, name, value);
  }
  for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    const std::string_view value = VariableOrEmpty(name);
    if (location.region.empty() && !value.empty()) SetRegion(location, name, value);
  }
  return location;
}

std::string S3Location::ToString() const {
  std::vector<std::string> options;
  if (!endpoint.empty()) options.push_back("endpoint_override=" + endpoint);
  if (!region.empty()) options.push_back("region=" + region);
  if (!scheme.empty()) options.push_back("scheme=" + scheme);
  return fmt::format("{}{}{}{}{}{}", kS3Scheme, bucket, prefix.empty() ? "" : "/", prefix, options.empty() ? "" : "?",
                     absl::StrJoin(options, "&"));
}

std::string S3Location::PathOf(std::string_view key) const {
  return fmt::format("{}/{}{}{}", bucket, prefix, prefix.empty() ? "" : "/", key);
}

}  // namespace kiln::objects

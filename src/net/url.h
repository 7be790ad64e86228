#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "net/http_options.h"

namespace kiln::net {

struct Url {
  std::string scheme;  // In lower case.
  std::string user;    // Decoded, as is the password.
  std::string password;
  std::string host;   // An IPv6 address keeps its brackets.
  std::string port;   // Empty if not given.
  std::string path;   // Still percent-encoded, as is `query`.
  std::string query;  // What follows the `?`.

  // Empty unless `text` has a scheme and a host.
  static std::optional<Url> Parse(std::string_view text);

  // Where a `Location` header leads from here, without our user and password.
  std::optional<Url> Resolve(const std::string& location) const;

  bool IsHttp() const { return scheme == "http" || scheme == "https"; }
  bool IsLoopback() const;
  // "host:port", or the host alone.
  std::string Authority() const;
  // Without user and password.
  std::string Text() const;
};

// `url` with "xxxxx" for its password, even if it is malformed.
std::string HidePassword(std::string_view url);

// As a URL's query or a form's body: "a=1&b=x%2By+z".
std::string EncodeForm(const Fields& fields);
Fields DecodeForm(std::string_view form);
// Escapes all that cannot stand in a URL's path.
std::string EncodePath(std::string_view path);
std::string DecodePath(std::string_view path);

}  // namespace kiln::net

#include "cli/client_flags.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <utility>

#include "base/error.h"
#include "cli/streams.h"
#include "net/url.h"

namespace kiln::cli {
namespace {

// A password in the URL was given for this server, and the variable perhaps for another.
net::Secret TokenFromEnvironment(const Arguments& arguments) {
  const char* const token = std::getenv("KILN_TOKEN");
  const std::string url = arguments.Text("url").value_or("");
  if (token == nullptr || net::HidePassword(url) != url) return {};
  return {.text = std::string(absl::StripAsciiWhitespace(token))};
}

}  // namespace

// It is read for each request, so that it can be replaced; and now, so that a wrong path is noticed.
net::Secret SecretFileOf(const Arguments& arguments, std::string_view flag) {
  net::Secret secret = {.file = arguments.Text(flag).value_or("")};
  if (secret.empty()) return secret;
  if (secret.file.string().starts_with("kiln_") && !std::filesystem::exists(secret.file)) {
    throw UsageError(fmt::format("--{} takes the path of a file; a token itself goes in KILN_TOKEN", flag));
  }
  try {
    std::string text = secret.Read();
    if (text.empty()) throw UsageError(fmt::format("--{}: {} is empty", flag, secret.file.string()));
    return std::filesystem::is_regular_file(secret.file) ? secret : net::Secret{.text = std::move(text)};
  } catch (const Error& error) {
    throw UsageError(fmt::format("--{}: {}", flag, error.what()));
  }
}

std::vector<Flag> ClientFlags() {
  return {
      {"token-file", "FILE", "Holds a token for --url; by default the variable KILN_TOKEN does"},
      {"ca-cert", "FILE", "The authorities to trust for https, as PEM; by default the machine's"},
      {"client-cert", "FILE", "A certificate to show to the server, as PEM"},
      {"client-key", "FILE", "Its key, if that is not in the same file"},
  };
}

net::HttpOptions ClientOptionsOf(const Arguments& arguments, std::string_view token_flag, std::string_view ca_flag) {
  RequireFor(arguments, {"client-key"}, arguments.Text("client-cert").has_value(), "--client-cert");
  net::HttpOptions options = {.proxy = {.from_environment = true}};
  options.tls.ca = SecretFileOf(arguments, ca_flag);
  options.tls.cert = SecretFileOf(arguments, "client-cert");
  options.tls.key = arguments.Text("client-key") ? SecretFileOf(arguments, "client-key") : options.tls.cert;
  net::Secret token =
      arguments.Text(token_flag) ? SecretFileOf(arguments, token_flag) : TokenFromEnvironment(arguments);
  if (!token.empty()) options.authorization = {.credentials = std::move(token)};
  return options;
}

}  // namespace kiln::cli

#include "cli/access_flags.h"

#include <fmt/format.h>

#include <string>

#include "access/keyring.h"
#include "access/token_file.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/streams.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kTokenQueueMax = 1'000'000;

void CheckExposure(const Arguments& arguments, const server::GuardOptions& options, const server::Address& address) {
  if (address.IsLoopback()) return;
  if (options.keyring && options.keyring->Status().state != access::Keyring::State::kOpen) {
    if (arguments.Text("tls-cert")) return;
    LogWarning("without --tls-cert or a proxy that speaks TLS, tokens cross the network as plain text");
  } else if (!options.allows_anonymous) {
    throw UsageError(
        fmt::format("there are no tokens, so whoever reaches {} could read and delete all data; make one "
                    "with `kiln token create`, or give --allow-anonymous",
                    address.ToString()));
  } else if (!arguments.Text("tls-client-ca")) {
    LogWarning(
        fmt::format("there are no tokens, so whoever reaches {} can read and delete all data", address.ToString()));
  }
}

}  // namespace

Flag TokensFlag() { return {"tokens", "FILE", "The file that `kiln token` keeps; by default DATA/tokens"}; }

std::vector<Flag> AccessFlags() {
  const access::TokenLimits defaults;
  return {
      TokensFlag(),
      {"allow-anonymous", "", "Serves beyond loopback even while there are no tokens"},
      {"token-read-rate", "N", "The most reads a second for one token; 0 for no limit",
       std::to_string(defaults.read_rate)},
      {"token-sample-rate", "N", "The most samples a second that one token writes; 0 for no limit",
       std::to_string(defaults.sample_rate)},
      {"token-queue", "N", "The most queries of one token that wait for their turn",
       std::to_string(defaults.queued_max)},
      {"tls-cert", "FILE",
       "Serves https with this certificate and its chain, as PEM; it is read again when it changes"},
      {"tls-key", "FILE", "Its key, if that is not in the same file"},
      {"tls-client-ca", "FILE", "Clients must show a certificate that one of these authorities signed"},
  };
}

std::optional<std::filesystem::path> TokenFileOf(const Arguments& arguments) {
  if (const std::optional<std::string> file = arguments.Text("tokens")) return *file;
  const std::optional<std::string> data = arguments.Text("data");
  return data ? std::optional(std::filesystem::path(*data) / access::kTokenFileName) : std::nullopt;
}

server::GuardOptions GuardOptionsOf(const Arguments& arguments, const server::Address& address) {
  server::GuardOptions options = {.allows_anonymous = arguments.IsOn("allow-anonymous"),
                                  .external_url = arguments.Text("web.external-url").value_or("")};
  access::TokenLimits& limits = options.limits;
  limits.read_rate = arguments.Count("token-read-rate", 0, kTokenRateMax).value_or(limits.read_rate);
  limits.sample_rate = arguments.Count("token-sample-rate", 0, kTokenRateMax).value_or(limits.sample_rate);
  limits.queued_max = arguments.Count("token-queue", 0, kTokenQueueMax).value_or(limits.queued_max);
  if (const std::optional<std::filesystem::path> file = TokenFileOf(arguments)) {
    options.keyring = std::make_shared<access::Keyring>(*file, arguments.Text("tokens").has_value());
  }
  CheckExposure(arguments, options, address);
  return options;
}

std::unique_ptr<server::TlsCredentials> TlsOf(const Arguments& arguments) {
  const std::optional<std::string> certificates = arguments.Text("tls-cert");
  RequireFor(arguments, {"tls-key", "tls-client-ca"}, certificates.has_value(), "--tls-cert");
  if (!certificates) return nullptr;
  try {
    return std::make_unique<server::TlsCredentials>(server::TlsFiles{*certificates,
                                                                     arguments.Text("tls-key").value_or(*certificates),
                                                                     arguments.Text("tls-client-ca").value_or("")});
  } catch (const Error& error) {
    throw UsageError(fmt::format("cannot serve TLS: {}", error.what()));
  }
}

}  // namespace kiln::cli

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "server/guard.h"
#include "server/socket.h"
#include "server/tls.h"

namespace kiln::cli {

inline constexpr std::string_view kDefaultDataFolder = "kiln-data";
inline constexpr uint64_t kTokenRateMax = 1'000'000'000'000;

// A server's tokens, their limits, and TLS.
std::vector<Flag> AccessFlags();
Flag TokensFlag();

// --tokens, or else the file in --data. Empty if neither is given.
std::optional<std::filesystem::path> TokenFileOf(const Arguments& arguments);

// Reads the tokens. Throws UsageError if a server on `address` would be open to other machines, and no flag says so.
server::GuardOptions GuardOptionsOf(const Arguments& arguments, const server::Address& address);

// Null without --tls-cert.
std::unique_ptr<server::TlsCredentials> TlsOf(const Arguments& arguments);

}  // namespace kiln::cli

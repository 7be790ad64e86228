#pragma once

#include <string_view>
#include <vector>

#include "cli/command.h"
#include "net/http_options.h"

namespace kiln::cli {

// The token and the certificates that go with --url.
std::vector<Flag> ClientFlags();

// The file that a flag names, if it is given. Throws UsageError.
net::Secret SecretFileOf(const Arguments& arguments, std::string_view flag);

// What they and KILN_TOKEN ask for. Throws UsageError.
net::HttpOptions ClientOptionsOf(const Arguments& arguments, std::string_view token_flag = "token-file",
                                 std::string_view ca_flag = "ca-cert");

}  // namespace kiln::cli

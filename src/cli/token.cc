#include "access/token.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "access/token_file.h"
#include "base/env.h"
#include "base/error.h"
#include "base/escapes.h"
#include "base/time.h"
#include "cli/access_flags.h"
#include "cli/answer_format.h"
#include "cli/command.h"
#include "cli/streams.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

using Tokens = std::vector<access::Token>;

access::Token DescribedToken(const Arguments& arguments, const std::string& name) {
  access::Token token = {.name = name,
                         .created_ms = Env::System().NowMs() / kSecondMs * kSecondMs,
                         .read_rate = arguments.Count("read-rate", 0, kTokenRateMax),
                         .sample_rate = arguments.Count("sample-rate", 0, kTokenRateMax)};
  const std::optional<std::string> roles = arguments.Text("role");
  if (!roles) throw UsageError("kiln token create needs --role: read, write, admin, or read,write");
  try {
    token.roles = access::Roles::Parse(*roles);
  } catch (const Error&) {
    arguments.Reject("role", "read, write, admin, or read,write");
  }
  if (const std::optional<std::string> selector = arguments.Text("match")) {
    try {
      token.Narrow(*selector);
    } catch (const Error& error) {
      throw UsageError("--match: " + PointAtError(error.what(), *selector));
    }
  }
  return token;
}

void CreateToken(const std::filesystem::path& path, access::Token token) {
  const std::string secret = access::NewSecret();
  token.digest = access::DigestOf(secret);
  bool is_first = false;
  access::UpdateTokens(path, [&](Tokens& tokens) {
    if (std::ranges::count(tokens, token.name, &access::Token::name) > 0) {
      throw Error(ErrorKind::kBadInput, fmt::format("{} has a token named {} already", path.string(), token.name));
    }
    is_first = tokens.empty();
    tokens.push_back(token);
  });
  PrintResult(secret + '\n');
  PrintMessage(fmt::format("added {} to {}; its secret is not stored, so keep it now{}", token.name, path.string(),
                           is_first ? ". From now on, every client needs a token" : ""));
}

void RevokeToken(const std::filesystem::path& path, const std::string& name) {
  access::ReadTokens(path);  // So that a wrong path leaves nothing behind.
  bool was_last = false;
  access::UpdateTokens(path, [&](Tokens& tokens) {
    if (std::erase_if(tokens, [&](const access::Token& token) { return token.name == name; }) == 0) {
      throw Error(ErrorKind::kBadInput, fmt::format("{} has no token named {}", path.string(), name));
    }
    was_last = tokens.empty();
  });
  PrintMessage(fmt::format("revoked {}{}", name, was_last ? "; it was the last, so nobody is let in now" : ""));
}

void ListTokens(const std::filesystem::path& path) {
  const auto rate = [](std::optional<uint64_t> own) {
    return !own ? "default" : *own == 0 ? "any" : std::to_string(*own);
  };
  std::vector<std::array<std::string, 6>> rows = {{"name", "roles", "created", "reads/s", "samples/s", "series"}};
  for (const access::Token& token : access::ReadTokens(path)) {
    rows.push_back({token.name, token.roles.ToString(), FormatRfc3339(token.created_ms), rate(token.read_rate),
                    rate(token.sample_rate), token.is_narrowed() ? EscapeControls(token.selector) : "all"});
  }
  std::array<size_t, 5> widths = {};
  for (const auto& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) text += fmt::format("{:{}}  ", row[i], widths[i]);
    text += row.back() + '\n';
  }
  PrintResult(text);
}

int ManageTokens(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.operands;
  const std::string action = words.empty() ? "" : words.front();
  const bool takes_name = action == "create" || action == "revoke";
  if ((!takes_name && action != "list") || words.size() != (takes_name ? 2U : 1U)) {
    throw UsageError("kiln token takes `create NAME`, `list` or `revoke NAME`");
  }
  RequireFor(arguments, {"role", "match", "read-rate", "sample-rate"}, action == "create", "`kiln token create`");
  try {
    if (takes_name) access::CheckTokenName(words[1]);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  const std::filesystem::path path = *TokenFileOf(arguments);
  if (action == "create") CreateToken(path, DescribedToken(arguments, words[1]));
  if (action == "revoke") RevokeToken(path, words[1]);
  if (action == "list") ListTokens(path);
  return kExitDone;
}

}  // namespace

Command TokenCommand() {
  return {.name = "token",
          .summary = "Create, list and revoke the tokens that clients show to the server",
          .details =
              "  kiln token create grafana-eu --role read --match '{region=\"eu\"}'\n"
              "  kiln token list\n"
              "  kiln token revoke grafana-eu\n"
              "A running server follows at once.",
          .operands = {.name = "create NAME|list|revoke NAME", .repeated = true},
          .flags =
              {
                  {"data", "DIR", "The server's data folder", std::string(kDefaultDataFolder)},
                  TokensFlag(),
                  {.name = "role", .value_name = "read|write|admin,...", .help = "What it may do", .is_list = true},
                  {"match", "SELECTOR", "It reads, writes and deletes only these series; by default all"},
                  {"read-rate", "N", "In place of the server's --token-read-rate"},
                  {"sample-rate", "N", "In place of the server's --token-sample-rate"},
              },
          .run = ManageTokens};
}

}  // namespace kiln::cli

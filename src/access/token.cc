#include "access/token.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/error.h"
#include "promql/engine.h"

namespace kiln::access {
namespace {

constexpr std::array kRoles = {Role::kRead, Role::kWrite, Role::kAdmin};
constexpr std::string_view kSecretPrefix = "kiln_";
constexpr size_t kSecretBytes = 32;
constexpr size_t kNameBytesMax = 64;

}  // namespace

std::string_view NameOf(Role role) {
  constexpr auto kNames = std::to_array<std::string_view>({"read", "write", "admin"});
  return kNames.at(static_cast<size_t>(role));
}

Roles Roles::Parse(std::string_view text) {
  Roles roles;
  for (const std::string_view name : absl::StrSplit(text, ',')) {
    const auto* const role = std::ranges::find(kRoles, absl::StripAsciiWhitespace(name), NameOf);
    if (role == kRoles.end()) throw Error(ErrorKind::kBadInput, "a role is read, write or admin");
    roles.bits_ |= BitOf(*role);
  }
  return roles;
}

std::string Roles::ToString() const {
  std::vector<std::string_view> names;
  for (const Role role : kRoles) {
    if ((bits_ & BitOf(role)) != 0) names.push_back(NameOf(role));
  }
  return absl::StrJoin(names, ",");
}

std::string NewSecret() {
  std::string bytes(kSecretBytes, '\0');
  KILN_CHECK(RAND_priv_bytes(reinterpret_cast<unsigned char*>(bytes.data()), kSecretBytes) == 1);
  return std::string(kSecretPrefix) + absl::BytesToHexString(bytes);
}

Digest DigestOf(std::string_view secret) {
  Digest digest;
  KILN_CHECK(SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), digest.data()) != nullptr);
  return digest;
}

// ParseSelector refuses one that a series without labels would pass, such as {region!="us"}. That would show the sums
// that rules make over all regions.
void Token::Narrow(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (std::ranges::any_of(text, absl::ascii_iscntrl)) {
    throw Error(ErrorKind::kBadInput, "a token's selector must stand on one line, without control characters");
  }
  matchers = promql::ParseSelector(text);
  selector = text;
}

void CheckTokenName(std::string_view name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-' || c == '@'; };
  if (name.empty() || name.size() > kNameBytesMax || !std::ranges::all_of(name, is_allowed)) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("a token's name has from 1 to {} letters, digits and any of . _ - @", kNameBytesMax));
  }
}

}  // namespace kiln::access

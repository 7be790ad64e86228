#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/matcher.h"

namespace kiln::access {

enum class Role { kRead, kWrite, kAdmin };
std::string_view NameOf(Role role);

class Roles {
 public:
  // "read,write". Throws kBadInput.
  static Roles Parse(std::string_view text);
  std::string ToString() const;

  // Admin includes the others. Write does not include read, so a sender's token gives nothing away.
  bool Include(Role role) const { return (bits_ & (BitOf(role) | BitOf(Role::kAdmin))) != 0; }

 private:
  static unsigned BitOf(Role role) { return 1U << static_cast<unsigned>(role); }

  unsigned bits_ = 0;
};

// "kiln_" and 256 random bits, which no one can guess; so a fast hash without salt protects it.
std::string NewSecret();
using Digest = std::array<unsigned char, 32>;
Digest DigestOf(std::string_view secret);

// What a server knows of a token: all but its secret.
struct Token {
  std::string name;  // Passed by CheckTokenName.
  Roles roles;
  int64_t created_ms = 0;
  // For each second, in place of the server's limits. 0 is no limit.
  std::optional<uint64_t> read_rate;
  std::optional<uint64_t> sample_rate;
  std::string selector;  // Empty unless it is narrowed.
  std::vector<Matcher> matchers;
  Digest digest = {};

  // To the series that `text` selects. Throws kBadInput.
  void Narrow(std::string_view text);
  bool is_narrowed() const { return !matchers.empty(); }
};

// Throws kBadInput unless `name` can stand unquoted in a file, a log and a label.
void CheckTokenName(std::string_view name);

}  // namespace kiln::access

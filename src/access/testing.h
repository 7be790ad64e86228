#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "access/keyring.h"
#include "access/token_file.h"
#include "base/env.h"

namespace kiln::access {

// For tests: a file of tokens, which does not exist until the first is added.
class TestTokens {
 public:
  // Returns its secret.
  std::string Add(std::string name, std::string_view roles, std::string_view selector = "", Token token = {}) const {
    std::string secret = NewSecret();
    token.name = std::move(name);
    token.roles = Roles::Parse(roles);
    token.digest = DigestOf(secret);
    if (!selector.empty()) token.Narrow(selector);
    UpdateTokens(path(), [&](std::vector<Token>& tokens) { tokens.push_back(token); });
    return secret;
  }

  std::filesystem::path path() const { return directory_.path() / kTokenFileName; }
  std::shared_ptr<Keyring> NewKeyring() const { return std::make_shared<Keyring>(path(), false); }

 private:
  TemporaryDirectory directory_;
};

}  // namespace kiln::access

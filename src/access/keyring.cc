#include "access/keyring.h"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <cstring>
#include <string>
#include <utility>

#include "access/token_file.h"
#include "base/error.h"
#include "base/log.h"

namespace kiln::access {
namespace {

uint64_t StartOf(const Digest& digest) {
  uint64_t start = 0;
  std::memcpy(&start, digest.data(), sizeof(start));
  return start;
}

std::string Described(const Token& token) {
  return fmt::format("{} ({}{}{})", token.name, token.roles.ToString(), token.is_narrowed() ? " of " : "",
                     token.selector);
}

}  // namespace

Keyring::Keyring(const std::filesystem::path& path, bool is_required) : file_(path) {
  file_.Refresh();
  if (std::error_code unreadable; file_.is_absent() && !is_required && !is_symlink(path, unreadable)) {
    if (!exists(LockPathOf(path), unreadable)) return;
    throw Error(ErrorKind::kUnavailable,
                fmt::format("{} is gone; put it back or run `kiln token create`, or to serve without tokens remove {}",
                            path.string(), LockPathOf(path).string()));
  }
  Load();
}

void Keyring::Load() {
  if (file_.text().empty()) {
    throw Error(ErrorKind::kCorrupt, fmt::format("{} is empty; run `kiln token create`", file_.path().string()));
  }
  Tokens next;
  for (Token& token : ParseTokens(file_.text(), file_.path())) {
    const uint64_t start = StartOf(token.digest);
    next.emplace(start, std::make_shared<const Token>(std::move(token)));
  }
  if (state_ != State::kGuarded) {
    LogInfo(fmt::format("requests need a token; {} has {}", file_.path().string(), next.size()));
  }
  tokens_ = std::move(next);
  state_ = State::kGuarded;
}

void Keyring::LogChangesSince(const Tokens& before) const {
  const auto log_missing = [](const Tokens& from, const Tokens& in, std::string_view change) {
    for (const auto& [start, token] : from) {
      const auto twin = in.find(start);
      if (twin != in.end() && FormatTokens({*twin->second}) == FormatTokens({*token})) continue;
      LogInfo(fmt::format("the token {} is {}", Described(*token), change));
    }
  };
  log_missing(before, tokens_, "revoked");
  log_missing(tokens_, before, "added");
}

// The look-up's time depends on a hash of what was sent, which tells nothing of any secret.
Keyring::Finding Keyring::Find(std::string_view secret) {
  const Digest digest = secret.empty() ? Digest() : DigestOf(secret);
  const std::scoped_lock lock(mutex_);
  if (file_.Refresh()) {
    const Tokens before = tokens_;
    try {
      Load();
      LogChangesSince(before);
    } catch (const std::exception& error) {
      state_ = State::kBroken;
      LogError(fmt::format("every request that needs a token is refused until this is mended: {}", error.what()));
    }
  }
  if (state_ != State::kGuarded) return {state_};
  Finding finding = {state_, tokens_.size()};
  for (auto [entry, end] = tokens_.equal_range(StartOf(digest)); entry != end && !secret.empty(); ++entry) {
    if (CRYPTO_memcmp(entry->second->digest.data(), digest.data(), digest.size()) == 0) finding.token = entry->second;
  }
  return finding;
}

std::string Keyring::Contents() {
  Status();
  const std::scoped_lock lock(mutex_);
  std::string text;
  for (const auto& [start, token] : tokens_) text += FormatTokens({*token});
  return text;
}

}  // namespace kiln::access

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "access/token.h"
#include "access/watched_file.h"

namespace kiln::access {

// The tokens that are in force: those that a file holds at the moment. Thread-safe.
class Keyring {
 public:
  enum class State {
    kOpen,  // There has never been a file. No other state leads back here.
    kGuarded,
    kBroken,  // The file is damaged, empty or gone, so nobody can be let in.
  };

  // Throws kCorrupt or kUnavailable if it would start broken. A missing file leaves it open, unless it `is_required` or
  // there are signs that there was one.
  Keyring(const std::filesystem::path& path, bool is_required);

  struct Finding {
    State state = State::kOpen;
    size_t tokens = 0;
    std::shared_ptr<const Token> token;  // Null unless the secret is one's.
  };
  // Reads the file again first, if it has changed.
  Finding Find(std::string_view secret);
  Finding Status() { return Find(""); }
  // Equal for keyrings with the same tokens.
  std::string Contents();

 private:
  using Tokens = std::multimap<uint64_t, std::shared_ptr<const Token>>;  // By the start of the digest.

  void Load();
  void LogChangesSince(const Tokens& before) const;

  std::mutex mutex_;
  WatchedFile file_;
  State state_ = State::kOpen;
  Tokens tokens_;  // While it is broken, the last good ones.
};

}  // namespace kiln::access

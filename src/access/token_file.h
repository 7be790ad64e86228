#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "access/token.h"

// The file of tokens, as docs/security.md describes it.
namespace kiln::access {

inline constexpr std::string_view kTokenFileName = "tokens";  // In a data folder.

// Throws kCorrupt, naming `path` and the line. The message repeats no text of the file, where a secret may have been
// pasted.
std::vector<Token> ParseTokens(std::string_view text, const std::filesystem::path& path);
std::string FormatTokens(const std::vector<Token>& tokens);

// Throws as ParseTokens does, or kUnavailable.
std::vector<Token> ReadTokens(const std::filesystem::path& path);

// Replaces the file, or creates it and its folder, atomically and durably. Other processes that do so wait. Nothing
// is changed if `change` throws.
void UpdateTokens(const std::filesystem::path& path, const std::function<void(std::vector<Token>&)>& change);

// UpdateTokens leaves it behind, so it shows that there have been tokens.
std::filesystem::path LockPathOf(const std::filesystem::path& path);

}  // namespace kiln::access

#include "access/token_file.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <system_error>

#include "access/watched_file.h"
#include "base/env.h"
#include "base/error.h"
#include "base/time.h"
#include "net/read_file.h"

namespace kiln::access {
namespace {

constexpr std::string_view kHeading =
    "# Kiln's tokens. Change them with `kiln token`.\n"
    "# name roles created read-rate sample-rate selector hash\n";
constexpr std::string_view kDigestPrefix = "sha256:";
constexpr std::string_view kAbsent = "-";
constexpr std::string_view kBlanks = " \t";

[[noreturn]] void RejectLine(const std::string& why) { throw Error(ErrorKind::kBadInput, why); }

std::string_view TakeWord(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
  line = absl::StripAsciiWhitespace(line.substr(word.size()));
  return word;
}

std::optional<uint64_t> ParseRate(std::string_view word) {
  if (word == kAbsent) return std::nullopt;
  uint64_t rate = 0;
  if (!absl::SimpleAtoi(word, &rate)) RejectLine("a rate is a whole number or -");
  return rate;
}

// The hash stands last, so that no line that is cut short grants more than it did.
Token ParseLine(std::string_view line) {
  Token token;
  const size_t last_word = line.find_last_of(kBlanks) + 1;
  std::string_view hex = line.substr(last_word);
  std::string digest;
  if (!absl::ConsumePrefix(&hex, kDigestPrefix) || !absl::HexStringToBytes(hex, &digest) ||
      digest.size() != token.digest.size()) {
    RejectLine("it does not end in sha256: and 64 hexadecimal digits");
  }
  std::ranges::copy(digest, token.digest.begin());
  line = line.substr(0, last_word);

  token.name = TakeWord(line);
  CheckTokenName(token.name);
  token.roles = Roles::Parse(TakeWord(line));
  const std::optional<int64_t> created_ms = ParseRfc3339(TakeWord(line));
  if (!created_ms) RejectLine("its third word is not a time");
  token.created_ms = *created_ms;
  token.read_rate = ParseRate(TakeWord(line));
  token.sample_rate = ParseRate(TakeWord(line));
  try {
    if (line != kAbsent) token.Narrow(line);
  } catch (const Error&) {
    RejectLine("before its hash stands neither - nor a selector");
  }
  return token;
}

void RequireDone(bool is_done, std::string_view action, const std::filesystem::path& path) {
  if (is_done) return;
  throw Error(ErrorKind::kUnavailable,
              fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(errno)));
}

// Under sudo, a file of root's own would lock the server out.
void KeepOwner(const std::filesystem::path& path, const std::filesystem::path& successor) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (geteuid() == 0 && (exists || stat(path.parent_path().c_str(), &old) == 0)) {
    RequireDone(chown(successor.c_str(), old.st_uid, old.st_gid) == 0, "set the owner of", successor);
  }
  const mode_t mode = S_IRUSR | S_IWUSR | (exists ? old.st_mode & S_IRGRP : 0);
  RequireDone(chmod(successor.c_str(), mode) == 0, "set the mode of", successor);
}

void ReplaceFile(const std::filesystem::path& path, std::string_view text) {
  Env& env = Env::System();
  const std::filesystem::path successor = path.string() + ".new";
  env.Remove(successor);
  const int created = open(successor.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  RequireDone(created >= 0, "create", successor);
  close(created);
  const std::unique_ptr<WritableFile> file = env.Create(successor);
  KeepOwner(path, successor);
  file->Append(text);
  file->Sync();
  env.Rename(successor, path);
  env.SyncDirectory(path.parent_path());
}

}  // namespace

std::vector<Token> ParseTokens(std::string_view text, const std::filesystem::path& path) {
  std::vector<Token> tokens;
  std::set<std::string> names;
  std::set<Digest> digests;
  size_t number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    try {
      const Token& token = tokens.emplace_back(ParseLine(line));
      if (!names.insert(token.name).second) RejectLine("an earlier line has the same name");
      if (!digests.insert(token.digest).second) RejectLine("an earlier line has the same hash");
    } catch (const Error& error) {
      throw Error(ErrorKind::kCorrupt,
                  fmt::format("line {} of {} is not a token: {}", number, path.string(), error.what()));
    }
  }
  return tokens;
}

std::string FormatTokens(const std::vector<Token>& tokens) {
  const auto rate = [](std::optional<uint64_t> given) { return given ? std::to_string(*given) : std::string(kAbsent); };
  std::string text(kHeading);
  for (const Token& token : tokens) {
    text += fmt::format("{} {} {} {} {} {} {}{}\n", token.name, token.roles.ToString(), FormatRfc3339(token.created_ms),
                        rate(token.read_rate), rate(token.sample_rate),
                        token.is_narrowed() ? std::string_view(token.selector) : kAbsent, kDigestPrefix,
                        absl::BytesToHexString(std::string(token.digest.begin(), token.digest.end())));
  }
  return text;
}

std::vector<Token> ReadTokens(const std::filesystem::path& path) {
  return ParseTokens(net::ReadFile(path, WatchedFile::kBytesMax), path);
}

std::filesystem::path LockPathOf(const std::filesystem::path& path) { return path.string() + ".lock"; }

void UpdateTokens(const std::filesystem::path& path, const std::function<void(std::vector<Token>&)>& change) {
  Env& env = Env::System();
  const std::filesystem::path target = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  env.CreateDirectory(target.parent_path());
  const std::filesystem::path lock_path = LockPathOf(target);
  const int lock = open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  RequireDone(lock >= 0, "open", lock_path);
  const absl::Cleanup unlock = [lock] { close(lock); };
  RequireDone(TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0, "lock", lock_path);
  KeepOwner(target, lock_path);

  std::vector<Token> tokens = env.Exists(target) ? ReadTokens(target) : std::vector<Token>();
  change(tokens);
  ReplaceFile(target, FormatTokens(tokens));
}

}  // namespace kiln::access

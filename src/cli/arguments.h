#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

// The command line or the configuration file is wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using FlagValues = std::map<std::string, std::string, std::less<>>;

// What a command was given. A getter is empty if the flag has no value, and throws UsageError, naming the flag, if its
// value is malformed.
struct Arguments {
  FlagValues flags;
  std::vector<std::string> operands;

  bool IsOn(std::string_view switch_name) const { return flags.contains(switch_name); }
  std::optional<std::string> Text(std::string_view flag) const;
  // "a,b", with spaces around the items dropped.
  std::vector<std::string> List(std::string_view flag) const;
  std::optional<std::string> Choice(std::string_view flag, std::initializer_list<std::string_view> choices) const;
  std::optional<uint64_t> Count(std::string_view flag, uint64_t min, uint64_t max) const;
  // "8GiB", "1.5GB" or "4096". K, M, G and T alone count in 1024s.
  std::optional<uint64_t> Bytes(std::string_view flag) const;
  // "1h30m" or seconds, in milliseconds. Never negative.
  std::optional<int64_t> Duration(std::string_view flag) const;
  std::optional<int64_t> PositiveDuration(std::string_view flag) const;
  // RFC 3339, epoch seconds, "now", or a duration before now such as "-2h".
  std::optional<int64_t> Time(std::string_view flag, int64_t now_ms) const;

  [[noreturn]] void Reject(std::string_view flag, std::string_view expected) const;
};

}  // namespace kiln::cli

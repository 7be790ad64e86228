#pragma once

#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

// Fills in `replacement` as Go's regexp package does. `groups` holds the whole match of `regex` and then its capturing
// groups. `$1`, `$name`, `${1}` and `${name}` stand for a group, or for nothing if there is no such group, and `$$` for
// `$`. A name takes all the letters, digits and underscores that follow, so `$1x` is `${1x}`.
inline std::string ExpandReplacement(const RE2& regex, std::span<const absl::string_view> groups,
                                     std::string_view replacement) {
  const auto in_name = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  std::string out;
  for (size_t dollar = replacement.find('$'); dollar != std::string_view::npos; dollar = replacement.find('$')) {
    out.append(replacement.substr(0, dollar));
    replacement.remove_prefix(dollar + 1);
    const bool braced = replacement.starts_with('{');
    const std::string_view rest = replacement.substr(braced ? 1 : 0);
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, in_name));
    if (name.empty() || (braced && !rest.substr(name.size()).starts_with('}'))) {
      out.push_back('$');
      if (replacement.starts_with('$')) replacement.remove_prefix(1);
      continue;
    }
    replacement.remove_prefix(name.size() + (braced ? 2 : 0));
    size_t group = groups.size();
    const bool is_number = std::from_chars(name.begin(), name.end(), group).ptr == name.end();
    if (!is_number || (name.size() > 1 && name[0] == '0')) {
      const auto named = regex.NamedCapturingGroups().find(std::string(name));
      group = named == regex.NamedCapturingGroups().end() ? groups.size() : named->second;
    }
    if (group < groups.size()) out.append(groups[group]);
  }
  return out.append(replacement);
}

}  // namespace kiln

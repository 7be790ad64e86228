#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "model/matcher.h"

namespace kiln::rules {

// The parameters of /api/v1/rules. An empty list lets all pass.
struct RuleFilter {
  bool alerting = true;
  bool recording = true;
  std::vector<std::string_view> names;
  std::vector<std::string_view> groups;
  std::vector<std::string_view> files;
  std::vector<std::vector<Matcher>> selectors;  // One must match a rule's own labels, unexpanded.
  bool exclude_alerts = false;
  size_t group_limit = 0;  // 0 is none.
  std::string_view group_token;
};

}  // namespace kiln::rules

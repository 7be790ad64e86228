#include "columnar/columns.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace kiln::columnar {
namespace {

constexpr std::string_view kRenamedPrefix = "__label_";
// The last two come from the folders in which cold files lie.
constexpr std::array<std::string_view, 5> kTakenNames = {kTimeColumn, kValueColumn, kMetricNameLabel, "day", "metric"};

// No two results are equal, even if case is ignored.
std::string Renamed(std::string_view label) {
  std::string name(kRenamedPrefix);
  for (const char c : label) {
    if (absl::ascii_isupper(c) || absl::ascii_iscntrl(c) || c == '%') {
      name += fmt::format("%{:02X}", c);
    } else {
      name += c;
    }
  }
  return name;
}

}  // namespace

TextColumns::TextColumns(std::vector<std::string> label_names) : names_{std::string(kMetricNameLabel)} {
  std::ranges::sort(label_names);
  label_names.erase(std::ranges::unique(label_names).begin(), label_names.end());
  absl::flat_hash_map<std::string, int> spellings;
  for (const std::string& label : label_names) ++spellings[absl::AsciiStrToLower(label)];

  for (const std::string& label : label_names) {
    const std::string lower = absl::AsciiStrToLower(label);
    const bool renamed = std::ranges::count(kTakenNames, lower) > 0 || lower.starts_with(kRenamedPrefix) ||
                         (label != lower && spellings[lower] > 1) || std::ranges::any_of(label, absl::ascii_iscntrl);
    of_label_[label] = names_.size();
    names_.push_back(renamed ? Renamed(label) : label);
  }
}

}  // namespace kiln::columnar

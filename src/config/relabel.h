#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/yaml.h"

namespace re2 {
class RE2;
}

namespace kiln::config {

// In RE2's syntax. It must match a whole text, and its `.` matches a newline. Cheap to copy; thread-safe.
class Regex {
 public:
  // "(.*)"
  Regex();
  // Throws kBadInput if malformed.
  explicit Regex(const std::string& pattern);

  const std::string& pattern() const;
  const re2::RE2& compiled() const { return *compiled_; }
  bool operator==(const Regex& other) const { return pattern() == other.pattern(); }

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

enum class RelabelAction {
  kReplace,
  kKeep,
  kDrop,
  kKeepEqual,
  kDropEqual,
  kHashMod,
  kLabelMap,
  kLabelDrop,
  kLabelKeep,
  kLowercase,
  kUppercase,
};

// As a configuration spells it.
std::string_view NameOf(RelabelAction action);

struct RelabelRule {
  std::vector<std::string> source_labels;
  std::string separator = ";";
  Regex regex;
  uint64_t modulus = 0;
  std::string target_label;
  std::string replacement = "$1";
  RelabelAction action = RelabelAction::kReplace;

  bool operator==(const RelabelRule&) const = default;
};

// One item of a list such as `relabel_configs`.
RelabelRule ReadRelabelRule(const Yaml& yaml);

// Applies the rules in order, and leaves no label with an empty value. False if one of them drops the label set.
[[nodiscard]] bool Relabel(std::span<const RelabelRule> rules, LabelSet& labels);

// Empty if the label is absent.
std::string_view ValueOf(const LabelSet& labels, std::string_view name);

}  // namespace kiln::config

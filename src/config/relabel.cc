#include "config/relabel.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include "base/error.h"
#include "ingest/text.h"
#include "model/replacement.h"

namespace kiln::config {
namespace {

constexpr std::array<std::string_view, 11> kActionNames = {"replace",   "keep",      "drop",     "keepequal",
                                                           "dropequal", "hashmod",   "labelmap", "labeldrop",
                                                           "labelkeep", "lowercase", "uppercase"};

RelabelAction ReadAction(const Yaml& yaml) {
  const auto* name = std::ranges::find(kActionNames, absl::AsciiStrToLower(yaml.Text()));
  if (name == kActionNames.end()) {
    yaml.Fail(fmt::format("unknown action {}; expected one of {}", ingest::Excerpt(yaml.Text()),
                          fmt::join(kActionNames, ", ")));
  }
  return static_cast<RelabelAction>(name - kActionNames.begin());
}

// Refuses what the action needs and lacks, and what it has and would not use.
void CheckRule(const RelabelRule& rule, const Yaml& yaml) {
  using enum RelabelAction;
  const RelabelRule plain;
  const auto is = [&](std::initializer_list<RelabelAction> actions) {
    return std::ranges::find(actions, rule.action) != actions.end();
  };
  const auto refuse = [&](bool condition, std::string_view fault) {
    if (condition) yaml.Fail(fmt::format("action {} {}", NameOf(rule.action), fault));
  };
  refuse(is({kReplace, kHashMod, kLowercase, kUppercase, kKeepEqual, kDropEqual}) && rule.target_label.empty(),
         "needs target_label");
  refuse(is({kHashMod}) && rule.modulus == 0, "needs a modulus above 0");
  refuse(is({kLabelMap}) && rule.replacement.empty(), "needs a replacement");
  refuse(is({kLowercase, kUppercase}) && rule.replacement != plain.replacement, "takes no replacement");
  const bool has_extras =
      rule.modulus != 0 || rule.separator != plain.separator || rule.replacement != plain.replacement;
  refuse(is({kKeepEqual, kDropEqual}) && (has_extras || rule.regex != plain.regex),
         "takes only source_labels and target_label");
  refuse(is({kLabelDrop, kLabelKeep}) && (has_extras || !rule.source_labels.empty() || !rule.target_label.empty()),
         "takes only regex");
}

void Set(LabelSet& labels, const std::string& name, std::string value) {
  if (value.empty()) {
    labels.erase(name);
  } else if (!name.empty()) {
    labels.insert_or_assign(name, std::move(value));
  }
}

// `groups` borrow from `text`.
bool Capture(const RE2& regex, std::string_view text, std::vector<absl::string_view>& groups) {
  groups.resize(regex.NumberOfCapturingGroups() + 1);
  return regex.Match(text, 0, text.size(), RE2::ANCHOR_BOTH, groups.data(), static_cast<int>(groups.size()));
}

// The last eight bytes of the MD5 sum, so that shards agree with Prometheus's.
uint64_t Hash(std::string_view text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum = {};
  KILN_CHECK(EVP_Digest(text.data(), text.size(), sum.data(), nullptr, EVP_md5(), nullptr) == 1);
  uint64_t hash = 0;
  for (size_t i = 8; i < 16; ++i) hash = hash << 8 | sum[i];
  return hash;
}

// Of ASCII letters only, on a system without the C.UTF-8 locale.
std::string ChangeCase(std::string_view text, bool to_upper) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (utf8 == nullptr) return to_upper ? absl::AsciiStrToUpper(text) : absl::AsciiStrToLower(text);
  std::string changed;
  changed.reserve(2 * text.size());  // So that nothing throws while this thread's locale is changed.
  const locale_t before = uselocale(utf8);
  while (!text.empty()) {
    std::mbstate_t state = {};
    wchar_t letter = 0;
    const size_t size = std::mbrtowc(&letter, text.data(), text.size(), &state);
    if (size == 0 || size > text.size()) {
      changed.push_back(text.front());
      text.remove_prefix(1);
      continue;
    }
    std::array<char, MB_LEN_MAX> bytes;
    letter = static_cast<wchar_t>(to_upper ? std::towupper(letter) : std::towlower(letter));
    changed.append(bytes.data(), std::wcrtomb(bytes.data(), letter, &state));
    text.remove_prefix(size);
  }
  uselocale(before);
  return changed;
}

bool Apply(const RelabelRule& rule, LabelSet& labels) {
  std::string source;
  for (size_t i = 0; i < rule.source_labels.size(); ++i) {
    source.append(i == 0 ? "" : rule.separator).append(ValueOf(labels, rule.source_labels[i]));
  }
  const RE2& regex = rule.regex.compiled();
  std::vector<absl::string_view> groups;
  switch (rule.action) {
    case RelabelAction::kKeep:
    case RelabelAction::kDrop:
      return RE2::FullMatch(source, regex) == (rule.action == RelabelAction::kKeep);
    case RelabelAction::kKeepEqual:
    case RelabelAction::kDropEqual:
      return (ValueOf(labels, rule.target_label) == source) == (rule.action == RelabelAction::kKeepEqual);
    case RelabelAction::kReplace:
      if (!Capture(regex, source, groups)) break;
      Set(labels, ExpandReplacement(regex, groups, rule.target_label),
          ExpandReplacement(regex, groups, rule.replacement));
      break;
    case RelabelAction::kLowercase:
    case RelabelAction::kUppercase:
      Set(labels, rule.target_label, ChangeCase(source, rule.action == RelabelAction::kUppercase));
      break;
    case RelabelAction::kHashMod:
      Set(labels, rule.target_label, std::to_string(Hash(source) % rule.modulus));
      break;
    case RelabelAction::kLabelMap:
      for (const auto& [name, value] : LabelSet(labels)) {
        if (Capture(regex, name, groups)) Set(labels, ExpandReplacement(regex, groups, rule.replacement), value);
      }
      break;
    case RelabelAction::kLabelDrop:
    case RelabelAction::kLabelKeep:
      std::erase_if(labels, [&](const auto& label) {
        return RE2::FullMatch(label.first, regex) == (rule.action == RelabelAction::kLabelDrop);
      });
      break;
  }
  return true;
}

}  // namespace

Regex::Regex() {
  static const Regex kAnything("(.*)");
  compiled_ = kAnything.compiled_;
}

Regex::Regex(const std::string& pattern) {
  RE2::Options options;
  options.set_dot_nl(true);
  options.set_log_errors(false);
  options.set_max_mem(int64_t{64} << 20);  // Lists of metrics to keep run to thousands of alternatives.
  compiled_ = std::make_shared<const RE2>(pattern, options);
  if (!compiled_->ok()) throw Error(ErrorKind::kBadInput, "error parsing regexp: " + compiled_->error());
}

const std::string& Regex::pattern() const { return compiled_->pattern(); }

std::string_view NameOf(RelabelAction action) { return kActionNames[static_cast<size_t>(action)]; }

RelabelRule ReadRelabelRule(const Yaml& yaml) {
  YamlMap map(yaml, "a relabelling rule");
  RelabelRule rule;
  for (const Yaml& name : map.TakeItems("source_labels")) {
    if (name.Text().empty()) name.Fail("a label's name cannot be empty");
    rule.source_labels.push_back(name.Text());
  }
  map.Read("separator", rule.separator);
  if (const auto regex = map.Take("regex")) {
    const std::string& pattern = regex->Text();
    try {
      rule.regex = Regex(pattern);
    } catch (const Error& error) {
      regex->Fail(error.what());
    }
  }
  map.Read("modulus", rule.modulus);
  map.Read("target_label", rule.target_label);
  map.Read("replacement", rule.replacement);
  if (const auto action = map.Take("action")) rule.action = ReadAction(*action);
  map.Finish();
  CheckRule(rule, yaml);
  return rule;
}

bool Relabel(std::span<const RelabelRule> rules, LabelSet& labels) {
  std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
  return std::ranges::all_of(rules, [&](const RelabelRule& rule) { return Apply(rule, labels); });
}

std::string_view ValueOf(const LabelSet& labels, std::string_view name) {
  const auto label = labels.find(name);
  return label == labels.end() ? std::string_view() : label->second;
}

}  // namespace kiln::config

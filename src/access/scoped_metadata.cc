#include "access/scoped_metadata.h"

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <utility>

#include "model/labels.h"

namespace kiln::access {
namespace {

bool HasAll(std::span<const Matcher> matchers, std::span<const Matcher> wanted) {
  return std::ranges::all_of(wanted, [&](const Matcher& one) {
    return std::ranges::any_of(matchers, [&](const Matcher& other) {
      return one.name() == other.name() && one.op() == other.op() && one.value() == other.value();
    });
  });
}

// Every name that a family of the source's series can have.
std::set<std::string, std::less<>> FamiliesIn(compute::Source& source) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {"", "_total", "_created", "_bucket", "_count", "_sum", "_gcount", "_gsum", "_info"});
  const compute::Selection all = {{Matcher(std::string(kMetricNameLabel), MatchOp::kNotEqual, "")}};
  const LabelTable table = source.Series({&all, 1});
  const LabelColumn metrics = table.Column(kMetricNameLabel);
  std::set<std::string, std::less<>> families;
  for (const uint32_t code : std::set(metrics.codes.begin(), metrics.codes.end())) {
    const std::string_view metric = (*metrics.dictionary)[code];
    for (const std::string_view suffix : kSuffixes) {
      if (metric.ends_with(suffix)) families.emplace(metric.substr(0, metric.size() - suffix.size()));
    }
  }
  return families;
}

void AddFamilies(MetadataStore::Families added, MetadataStore::Families& families) {
  for (auto& [family, entries] : added) {
    std::vector<MetricMetadata>& known = families[family];
    for (MetricMetadata& entry : entries) {
      if (std::ranges::find(known, entry) == known.end()) known.push_back(std::move(entry));
    }
  }
}

}  // namespace

MetadataStore& ScopedMetadata::For(const Token* token) {
  if (token == nullptr || !token->is_narrowed()) return common_;
  const std::scoped_lock lock(mutex_);
  return scopes_.try_emplace(token->selector, *token).first->second.store;
}

MetadataStore::Families ScopedMetadata::List(const Token* token, compute::Source& source,
                                             std::string_view family) const {
  const bool is_narrowed = token != nullptr && token->is_narrowed();
  MetadataStore::Families families = common_.List(family);
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [selector, scope] : scopes_) {
      if (!is_narrowed || HasAll(scope.matchers, token->matchers)) AddFamilies(scope.store.List(family), families);
    }
  }
  if (!is_narrowed || families.empty()) return families;
  const auto visible = FamiliesIn(source);
  std::erase_if(families, [&](const auto& entry) { return !visible.contains(entry.first); });
  return families;
}

}  // namespace kiln::access

#include "promql/annotations.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "promql/number_format.h"

namespace kiln::promql {

void AnnotationList::Add(Place place, std::string_view message) {
  // An argument that varies can give another text at each of a subquery's steps.
  constexpr size_t kCountedMax = 20'000;
  if (messages_.size() == kCountedMax) return;
  if (messages_.emplace(message).second) entries_.push_back({place, std::string(message)});
}

std::vector<std::string> AnnotationList::Texts() const {
  constexpr size_t kShownMax = 10;
  std::vector<std::string> texts;
  for (const auto& [place, message] : std::span(entries_).first(std::min(kShownMax, entries_.size()))) {
    texts.push_back(fmt::format("PromQL {}: {} ({}:{})", kind_, message, place.line, place.column));
  }
  if (const size_t more = entries_.size() - texts.size(); more > 0) {
    texts.push_back(fmt::format("{} more {} annotations omitted", more, kind_));
  }
  return texts;
}

void Annotations::Add(const Annotations& others) {
  for (const auto& [place, message] : others.warnings.entries()) warnings.Add(place, message);
  for (const auto& [place, message] : others.infos.entries()) infos.Add(place, message);
}

void Annotations::WarnUnlessQuantile(Place place, double q) {
  if (!(q >= 0 && q <= 1)) warnings.Add(place, "quantile value should be between 0 and 1, got " + ShortText(q));
}

}  // namespace kiln::promql

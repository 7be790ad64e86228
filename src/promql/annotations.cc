#include "promql/annotations.h"

#include <fmt/format.h>

#include "promql/number_format.h"

namespace kiln::promql {

void AnnotationList::Add(Place place, std::string_view message) {
  constexpr size_t kShownMax = 10;
  // An argument that varies can give another text at each of a subquery's steps.
  constexpr size_t kCountedMax = 20'000;
  if (messages_.size() == kCountedMax) return;
  if (!messages_.emplace(message).second || shown_.size() == kShownMax) return;
  shown_.push_back(fmt::format("PromQL {}: {} ({}:{})", kind_, message, place.line, place.column));
}

std::vector<std::string> AnnotationList::Texts() const {
  std::vector<std::string> texts = shown_;
  if (const size_t more = messages_.size() - shown_.size(); more > 0) {
    texts.push_back(fmt::format("{} more {} annotations omitted", more, kind_));
  }
  return texts;
}

void Annotations::WarnUnlessQuantile(Place place, double q) {
  if (!(q >= 0 && q <= 1)) warnings.Add(place, "quantile value should be between 0 and 1, got " + ShortText(q));
}

}  // namespace kiln::promql

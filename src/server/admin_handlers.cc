#include <fmt/format.h>

#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "promql/engine.h"
#include "promql/selector_budget.h"
#include "promql/text.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {

Response HandleFlush(const Call& call) {
  call.WholeStore().Flush();
  return {.status = 204};
}

// Unlike a look-up, it takes a selector such as `{job=""}`, as Prometheus does; and `{}` selects nothing.
Response HandleDeleteSeries(const Call& call) {
  constexpr size_t kLoggedBytesMax = 1000;
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const std::vector<std::string_view> selectors = parameters.All("match[]");
  if (selectors.empty()) throw Error(ErrorKind::kBadInput, "no match[] parameter provided");
  const TimeRange range = parameters.Range();
  std::vector<compute::Selection> selections;
  promql::SelectorBudget budget;
  for (const std::string_view selector : selectors) {
    std::vector<Matcher> matchers = Parameters::Blaming("match[]", [&] { return promql::ParseAnySelector(selector); });
    budget.Charge(matchers);
    if (!matchers.empty()) selections.push_back({std::move(matchers), range});
  }
  call.RequireReady();
  if (range.empty() || selections.empty()) return {.status = 204};
  call.Delete(selections);
  LogInfo(fmt::format("deleted the samples of {}{}{} from {} to {}",
                      promql::Quoted(selectors.front().substr(0, kLoggedBytesMax)),
                      selectors.size() > 1 ? fmt::format(" and {} more", selectors.size() - 1) : "",
                      call.matchers().empty() ? "" : " within " + call.token()->selector,
                      range.min_ms == -kTimeMsMax ? "the start" : FormatRfc3339(range.min_ms),
                      range.max_ms == kTimeMsMax ? "the end" : FormatRfc3339(range.max_ms)));
  return {.status = 204};
}

// A snapshot always has the head, so `skip_head` is only checked.
Response HandleSnapshot(const Call& call) {
  Parameters::OfUrlAndForm(call.request).Boolean("skip_head");
  return SuccessResponse(fmt::format(R"({{"name":{}}})", promql::Quoted(call.WholeStore().Backup())));
}

}  // namespace kiln::server

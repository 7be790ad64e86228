#include "server/call.h"

#include <algorithm>
#include <cstdint>

#include "promql/result_json.h"

namespace kiln::server {

std::span<const Matcher> Call::matchers() const { return token_ ? token_->matchers : std::span<const Matcher>(); }

storage::Database& Call::store() const {
  storage::Database* const attached = services.store_;
  if (attached == nullptr) throw Refusal(503, "Kiln is starting");
  return *attached;
}

storage::Reader& Call::reader() const {
  KILN_CHECK(RoleFor(access_).has_value() && access_ != Access::kWrite);
  if (!reader_) reader_ = store().NewReader(terms_);
  return *reader_;
}

access::NarrowedSource& Call::narrowed() const { return source_ ? *source_ : source_.emplace(reader(), matchers()); }

std::shared_ptr<void> Call::KeepSource() const {
  reader();
  return reader_;
}

TimeRange Call::StoredTimes() const { return narrowed().TimesWithin(reader().WholeStatus().times); }
TimeRange Call::UserTimes() const { return narrowed().TimesWithin(reader().WholeStatus().user_times); }

int64_t Call::LatestTimeMs(int64_t now_ms) const {
  return std::min(narrowed().NewestWithin(reader().WholeStatus().user_times).value_or(now_ms), now_ms);
}

Sink& Call::sink() const {
  KILN_CHECK(sink_ != nullptr);
  return *sink_;
}

void Call::Delete(std::span<const compute::Selection> selections) const {
  KILN_CHECK(access_ == Access::kDelete);
  store().Delete(narrowed().Narrow(selections));
}

storage::Database& Call::WholeStore() const {
  KILN_CHECK(IsOfWholeServer(access_) && matchers().empty());
  return store();
}

storage::Reader& Call::WholeReader() const {
  WholeStore();
  return reader();
}

cluster::Member& Call::MemberForNode() const {
  KILN_CHECK(access_ == Access::kNode);
  return *services.member;
}

access::FairQueue::Held Call::AwaitSlot(access::FairQueue& queue, const std::function<void()>& check) const {
  if (!token_) return queue.Take("", SIZE_MAX, check);
  access::FairQueue::Held slot = queue.Take(token_->name, services.options.guard.limits.queued_max, check);
  if (!slot) services.guard.RefuseFullQueue(*token_);
  return slot;
}

access::FairQueue::Held Call::TryQuerySlot() const {
  return services.query_slots.Take(token_ ? token_->name : "", 0, [] {});
}

access::FairQueue::Held Call::AwaitQuerySlot(access::FairQueue& queue, int64_t timeout_ms) const {
  const Stopwatch waiting;
  return AwaitSlot(queue, [&] {
    if (request.is_abandoned && request.is_abandoned()) {
      throw Error(ErrorKind::kCanceled, "query was canceled in query queue");
    }
    if (waiting.Seconds() * kSecondMs >= static_cast<double>(timeout_ms)) {
      throw Error(ErrorKind::kTimeout,
                  "query timed out in query queue; try again, or " + NoteRefusal(Limit::kQueriesAtOnce));
    }
  });
}

Response SuccessResponse(std::string_view data, std::span<const std::string> warnings) {
  std::string body = R"({"status":"success","data":)";
  body.append(data);
  for (const std::string& warning : warnings) {
    body.append(&warning == warnings.data() ? R"(,"warnings":[)" : ",");
    promql::AppendJsonString(body, warning);
  }
  body.append(warnings.empty() ? "}" : "]}");
  return {200, std::string(kJsonType), std::move(body)};
}

}  // namespace kiln::server

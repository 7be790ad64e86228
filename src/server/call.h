#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "access/fair_queue.h"
#include "access/narrowing.h"
#include "base/error.h"
#include "base/time.h"
#include "server/access_class.h"
#include "server/api.h"
#include "server/errors.h"
#include "server/http_message.h"
#include "server/shedder.h"

namespace kiln::server {

class RequestSink;

// What a route's handler gets, and its only way to the store. That is narrowed to the caller's token. All that needs
// the store throws Refusal while the server is starting. Not thread-safe, but its source is.
class Call {
 public:
  // `token` is null if the request needs none.
  Call(const Request& asked, Services& shared, Access access, std::shared_ptr<const access::Token> token = nullptr)
      : request(asked), services(shared), access_(access), token_(std::move(token)) {}

  const Request& request;
  Services& services;
  std::string_view segment;          // What stands for the `*` of the route's pattern.
  const Shedder* shedder = nullptr;  // Of a write, as is the next.
  const RequestSink* delivery = nullptr;

  const access::Token* token() const { return token_.get(); }
  // Those of the token.
  std::span<const Matcher> matchers() const;

  void RequireReady() const { store(); }
  compute::Source& source() const { return narrowed(); }
  // For an answer that goes on reading the source after the call has ended.
  std::shared_ptr<void> KeepSource() const;
  // What all that was read so far lacks.
  std::vector<std::string> warnings() const { return reader_ ? reader_->warnings() : std::vector<std::string>(); }
  // From the source's oldest sample to its newest; and the same without Kiln's own series.
  TimeRange StoredTimes() const;
  TimeRange UserTimes() const;
  // The end of UserTimes; or `now_ms`, if that is earlier or there are none.
  int64_t LatestTimeMs(int64_t now_ms) const;

  // Each of these throws kInternal on a route of another Access, whoever calls.
  Sink& sink() const;                                                 // kWrite
  void Delete(std::span<const compute::Selection> selections) const;  // kDelete
  storage::Database& WholeStore() const;                              // kInspect, kAdmin
  storage::Reader& WholeReader() const;                               // kInspect, kAdmin
  cluster::Member& MemberForNode() const;                             // kNode

  // Waits in the token's turn, calling `check()` now and then. Throws Refusal if the token has too many waiting.
  access::FairQueue::Held AwaitSlot(access::FairQueue& queue, const std::function<void()>& check) const;
  // Also throws kTimeout if none is free in time, and kCanceled if the client leaves first.
  access::FairQueue::Held AwaitQuerySlot(int64_t timeout_ms) const {
    return AwaitQuerySlot(services.query_slots, timeout_ms);
  }
  access::FairQueue::Held AwaitQuerySlot(access::FairQueue& queue, int64_t timeout_ms) const;
  // Null if it would have to wait.
  access::FairQueue::Held TryQuerySlot() const;

 private:
  friend class Api;

  storage::Database& store() const;
  storage::Reader& reader() const;
  access::NarrowedSource& narrowed() const;

  Access access_;
  std::shared_ptr<const access::Token> token_;
  storage::ReadTerms terms_;
  mutable std::shared_ptr<storage::Reader> reader_;
  mutable std::optional<access::NarrowedSource> source_;
  Sink* sink_ = nullptr;
};

// The API's success body around `data`, which is JSON.
Response SuccessResponse(std::string_view data, std::span<const std::string> warnings = {});
// The same for data that `call` has read.
inline Response SuccessResponse(const Call& call, std::string_view data) {
  return SuccessResponse(data, call.warnings());
}

}  // namespace kiln::server

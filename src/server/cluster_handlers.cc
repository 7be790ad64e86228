#include "server/handlers.h"

namespace kiln::server {
namespace {

Response ResponseToNode(std::string body) { return {200, "application/octet-stream", std::move(body)}; }

}  // namespace

Response HandleClusterStatus(const Call& call) {
  call.WholeStore();
  cluster::Member* const member = call.services.member;
  if (member == nullptr) throw Refusal(404, "this server is no node of a cluster; --cluster-kafka makes it one");
  return SuccessResponse(
      member->StatusJson(Interrupt(call.services.options.query_timeout_ms, call.request.is_abandoned)));
}

Response HandlePeer(const Call& call) { return ResponseToNode(call.MemberForNode().Answer(call.request.body)); }

Response HandleReport(const Call& call) { return ResponseToNode(call.MemberForNode().Report(call.request.body)); }

}  // namespace kiln::server

#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "access/quotas.h"
#include "access/token.h"
#include "base/env.h"
#include "base/log.h"
#include "cluster/node/member.h"
#include "server/access_class.h"
#include "server/http_message.h"

namespace kiln::access {
class Keyring;
}

namespace kiln::server {

struct GuardOptions {
  std::shared_ptr<access::Keyring> keyring;  // Null if there can be no tokens.
  bool allows_anonymous = false;             // While there are no tokens, a browser may come by any name.
  std::string external_url;                  // Of a proxy in front.
  access::TokenLimits limits;
};

// Decides who may do what, by a request's head alone. Its methods throw Refusal. Thread-safe.
class Guard {
 public:
  // Borrows all. `member` is null unless the server is a node of a cluster.
  Guard(const GuardOptions& options, Env& env, const std::atomic<cluster::Member*>& member)
      : options_(options), member_(member), quotas_(env, options.limits) {}

  // The request's token; null if it needs none. It may be asked twice, since it counts only refusals.
  std::shared_ptr<const access::Token> Admit(Access access, const Request& head);
  // For a request that goes to no handler, or to a public one, and yet has a body to be read.
  void RequireAnyToken(const Request& head) { Authenticate(head); }
  void TakeRead(const access::Token& token);
  [[noreturn]] void RefuseFullQueue(const access::Token& token);

  access::Quotas& quotas() { return quotas_; }
  // In Prometheus's text format.
  std::string MetricsText() const;

 private:
  enum class Stranger { kNoToken, kBadToken, kTokenFile, kOrigin, kHost, kNoNode };

  std::shared_ptr<const access::Token> Authenticate(const Request& head);
  void RequireOpenCluster();
  void RequireNode(const Request& head);
  void Authorize(const access::Token& token, Access access);
  [[noreturn]] void Refuse(Stranger why, int status, const std::string& message);

  const GuardOptions& options_;
  const std::atomic<cluster::Member*>& member_;
  access::Quotas quotas_;
  std::array<std::atomic<uint64_t>, 6> refusals_ = {};  // By Stranger.
  RareWarning bad_token_warning_;
};

}  // namespace kiln::server

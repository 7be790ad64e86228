#pragma once

#include <optional>

#include "access/token.h"

namespace kiln::server {

// What a route lets a client do.
enum class Access {
  kProbe,    // It shows nothing that is stored, and needs no token.
  kRead,     // It shows series.
  kInspect,  // It shows the server as a whole.
  kWrite,
  kDelete,
  kAdmin,  // It changes the server as a whole.
  kNode,   // It serves the other nodes of a cluster, and no token opens it.
};

// Empty if no token is asked for.
constexpr std::optional<access::Role> RoleFor(Access access) {
  switch (access) {
    case Access::kProbe:
    case Access::kNode:
      return std::nullopt;
    case Access::kRead:
    case Access::kInspect:
      return access::Role::kRead;
    case Access::kWrite:
      return access::Role::kWrite;
    case Access::kDelete:
    case Access::kAdmin:
      break;
  }
  return access::Role::kAdmin;
}

constexpr bool Changes(Access access) { return RoleFor(access).value_or(access::Role::kRead) != access::Role::kRead; }
// Such a route is refused to a narrowed token.
constexpr bool IsOfWholeServer(Access access) { return access == Access::kInspect || access == Access::kAdmin; }

}  // namespace kiln::server

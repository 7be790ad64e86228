#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "server/access_class.h"
#include "server/call.h"

namespace kiln::server {

struct Route {
  std::string_view pattern;  // A path, in which one `*` may stand for a segment.
  std::string_view methods;  // As the header Allow lists them.
  Access access;
  Response (*handle)(const Call& call);
  // For a protocol that reports failures in its own way.
  Response (*fail)(const Request& request, const Failure& failure) = nullptr;

  bool Allows(std::string_view method) const;
};

// Every route that the server has.
std::span<const Route> Routes();

struct RouteMatch {
  const Route* route;
  std::string_view segment;  // Borrowed from the path.
};
std::optional<RouteMatch> FindRoute(std::string_view path);

}  // namespace kiln::server

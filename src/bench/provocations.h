#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/limits.h"
#include "bench/child_server.h"
#include "server/socket.h"

// Requests of any size, and for each limit one that passes it.
namespace kiln::bench {

std::string Repeated(std::string_view text, size_t times);
// JSON events of one field, `v`, at the time 1. Each has its own value of the label `id`, from `first` on.
std::string EventsOfNewSeries(size_t count, size_t first = 0);
// The same for one event.
std::string EventWithLabels(size_t labels, size_t value_bytes, size_t id = 0);

server::Response PostEvents(ChildServer& server, std::string_view body);
// At the time 1.
server::Response PostQuery(ChildServer& server, const std::string& query, server::Fields more = {});
server::Socket ConnectTo(const ChildServer& server);

struct Provocation {
  Limit limit;
  std::string_view work;
  std::vector<std::string> flags;  // For the server, where the default would take long to reach.
  // Returns the refusal; its status is 0 if the connection was just closed. It restarts `watch` after any preparations.
  std::function<server::Response(ChildServer& server, Stopwatch& watch)> run;
};
std::vector<Provocation> Provocations();

}  // namespace kiln::bench

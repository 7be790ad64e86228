#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/interrupt.h"

namespace kiln::cluster {

// Takes a POST, whose body goes to Member::Report; and answers 200 with what that returns.
inline constexpr std::string_view kReportRoute = "/api/v1/cluster/report";

// A node, as its HTTP routes see it. Thread-safe.
class Member {
 public:
  virtual ~Member() = default;

  // Whether it is the cluster's own, which only nodes know. It takes as long for any secret.
  virtual bool IsNodeSecret(std::string_view secret) const = 0;
  // Whether any node of the cluster has ever had tokens.
  virtual bool NeedsTokens() const = 0;
  // Empty from when it has first caught up on its partitions, until it stops.
  virtual std::optional<std::string> WhyNotReady() = 0;

  // For other nodes: its part of a query, and what it knows of itself.
  virtual std::string Answer(std::string_view request) = 0;
  virtual std::string Report(std::string_view topic) = 0;

  // The `data` of /api/v1/status/cluster. It asks all nodes.
  virtual std::string StatusJson(const Interrupt& interrupt) = 0;
  // What it adds to /metrics. It asks none.
  virtual std::string MetricsText() const = 0;
};

}  // namespace kiln::cluster

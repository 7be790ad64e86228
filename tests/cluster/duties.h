#pragma once

#include <string>
#include <string_view>

#include "net/test_server.h"
#include "test_cluster.h"

namespace kiln::end_to_end {

// The work that one node does for all: a rule group, a scrape and the doctor's series. It has an exporter, and an
// Alertmanager that only listens.
class Duties {
 public:
  // Two nodes that did one turn of a duty would write the same time, and so these would count two in a bin.
  static constexpr std::string_view kLiveWindows =
      "- {name: ticks, match: tick, bin: 10ms, window: 1m}\n"
      "- {name: scrapes, match: up, bin: 10ms, window: 1m}\n"
      "- {name: visits, match: 'kiln_doctor_findings{kind=\"idle\"}', bin: 10ms, window: 1m}\n";

  Duties();

  // For every node.
  Words Flags() const;

  // Returns once each duty has been done again, and the alert fires. Every node but `frozen` must then show it as it
  // first began.
  void ExpectTheyGoOn(TestCluster& cluster, const std::string& frozen = "");
  // The node that evaluates the rules.
  std::string FindEvaluator(TestCluster& cluster) const;
  // No turn was done twice, no series of the target was ended, and the alert fired once and never resolved.
  void ExpectDoneOnce(TestCluster& cluster) const;

 private:
  TemporaryDirectory directory_;
  net::TestServer exporter_;
  net::TestServer alertmanager_;
  std::string first_alerts_;
};

}  // namespace kiln::end_to_end

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "config/config.h"
#include "model/batch.h"
#include "model/matcher.h"
#include "scrape/duty.h"

namespace kiln {
class MetadataStore;
}

namespace kiln::scrape {

// Scrapes the targets of a configuration into a sink. Thread-safe.
class Manager {
 public:
  // Starts its threads, and has no targets until Apply. Borrows `sink` and `metadata`.
  // It scrapes, and lists as active, only the targets that `term_of` gives it.
  Manager(Sink& sink, MetadataStore& metadata, std::string user_agent = "kiln", TermOfTarget term_of = {});
  // Writes the scrapes that have been read. Like Prometheus, it ends no series: a restart leaves no gap.
  ~Manager();

  // Takes over `scrape_configs`. Targets that stay keep their schedule and series; those that go get stale markers.
  void Apply(const config::Config& config);

  // These give the `data` of Prometheus's routes.
  // /api/v1/targets. `state` is "active", "dropped", "any" or empty; an empty `pool` stands for all.
  std::string TargetsJson(std::string_view state, std::string_view pool) const;
  // /api/v1/targets/metadata. An empty `metric` stands for all; `limit` counts targets, and is none if negative.
  std::string TargetMetadataJson(std::span<const Matcher> match_target, std::string_view metric, int64_t limit) const;
  // /api/v1/scrape_pools
  std::string ScrapePoolsJson() const;

 private:
  class Core;
  std::unique_ptr<Core> core_;
};

}  // namespace kiln::scrape

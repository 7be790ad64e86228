#include "scrape/manager.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "ingest/text.h"
#include "net/url.h"
#include "promql/text.h"
#include "scrape/discovery.h"
#include "scrape/labels_json.h"
#include "scrape/scraper.h"

namespace kiln::scrape {
namespace {

using config::LabelSet;
using promql::Quoted;

void AppendItem(std::string& list, std::string_view item) { list.append(list.empty() ? "" : ",").append(item); }

}  // namespace

// The targets of one job.
struct Pool {
  struct Member {
    LabelSet discovered;
    std::shared_ptr<Target> target;
  };

  config::ScrapeConfig job;
  // The job without what only finds its targets. While this stays the same, a reload keeps them running.
  std::shared_ptr<const config::ScrapeConfig> recipe;
  std::unique_ptr<Discovery> discovery;

  std::map<Endpoint, Member> members;
  std::vector<LabelSet> dropped;
  size_t dropped_count = 0;
  std::set<std::string> faults;  // Those that have been logged.

  void Dismiss() {
    for (const auto& [endpoint, member] : members) member.target->Leave();
    members.clear();
  }
};

namespace {

std::string ActiveJson(const std::string& pool, const Pool::Member& member) {
  const Endpoint& endpoint = member.target->endpoint();
  const Target::Status status = member.target->status();
  const std::string url = Quoted(net::HidePassword(endpoint.url));
  return fmt::format(
      R"({{"discoveredLabels":{},"labels":{},"scrapePool":{},"scrapeUrl":{},"globalUrl":{},"lastError":{},)"
      R"("lastScrape":"{}","lastScrapeDuration":{},"health":"{}","scrapeInterval":"{}","scrapeTimeout":"{}"}})",
      LabelsJson(member.discovered), LabelsJson(endpoint.labels), Quoted(pool), url, url, Quoted(status.error),
      status.time_ms ? FormatRfc3339(*status.time_ms) : "0001-01-01T00:00:00Z", status.seconds,
      !status.time_ms        ? "unknown"
      : status.error.empty() ? "up"
                             : "down",
      FormatDuration(endpoint.interval_ms), FormatDuration(endpoint.timeout_ms));
}

// Whether there was any.
bool AppendMetadata(const Target& target, std::string_view metric, std::string& list) {
  const std::shared_ptr<const FamilyMetadata> families = target.status().metadata;
  if (!families) return false;
  const size_t size_before = list.size();
  const std::string labels = LabelsJson(target.endpoint().labels);
  for (const auto& [name, family] : *families) {
    if (!metric.empty() && name != metric) continue;
    AppendItem(list, fmt::format(R"({{"target":{},{}"type":"{}","help":{},"unit":{}}})", labels,
                                 metric.empty() ? fmt::format(R"("metric":{},)", Quoted(name)) : "",
                                 MetricTypeName(family.type), Quoted(family.help), Quoted(family.unit)));
  }
  return list.size() > size_before;
}

}  // namespace

class Manager::Core {
 public:
  Core(Sink& sink, MetadataStore& metadata, std::string user_agent, TermOfTarget term_of)
      : scraper_(sink, metadata, std::move(user_agent), std::move(term_of)) {}

  ~Core() {
    std::map<std::string, Pool> ended;
    const std::lock_guard lock(mutex_);
    ended.swap(pools_);
  }

  void Apply(const std::vector<config::ScrapeConfig>& jobs) {
    std::vector<std::unique_ptr<Discovery>> ended;
    const std::lock_guard lock(mutex_);
    for (auto pool = pools_.begin(); pool != pools_.end();) {
      if (std::ranges::find(jobs, pool->first, &config::ScrapeConfig::job_name) != jobs.end()) {
        ++pool;
        continue;
      }
      pool->second.Dismiss();
      ended.push_back(std::move(pool->second.discovery));
      pool = pools_.erase(pool);
    }
    for (const config::ScrapeConfig& job : jobs) {
      Pool& pool = pools_[job.job_name];
      pool.job = job;
      if (!pool.discovery || pool.discovery->config() != job.discovery) {
        auto discovery =
            std::make_unique<Discovery>(http_, job.discovery, [this, name = job.job_name] { Refresh(name); });
        ended.push_back(std::exchange(pool.discovery, std::move(discovery)));
      }
      UpdateRecipe(pool);
      Synchronise(pool);
    }
  }

  bool Scrapes(const Target& target) const { return scraper_.TermOf(target).has_value(); }

  // In the order of their names.
  template <typename Visit>
  void ForEachPool(Visit visit) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, pool] : pools_) visit(name, pool);
  }

 private:
  void Refresh(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (const auto pool = pools_.find(name); pool != pools_.end()) Synchronise(pool->second);
  }

  // A new target on the same endpoint has the same schedule, and takes over the old one's series.
  void UpdateRecipe(Pool& pool) {
    config::ScrapeConfig recipe = pool.job;
    recipe.discovery = {};
    recipe.relabel_configs.clear();
    if (pool.recipe && *pool.recipe == recipe) return;
    pool.recipe = std::make_shared<config::ScrapeConfig>(std::move(recipe));
    for (auto& [endpoint, member] : pool.members) {
      std::exchange(member.target, std::make_shared<Target>(pool.recipe, endpoint))->Leave();
      scraper_.Add(member.target);
    }
  }

  // Relabels what was found, and notes what is dropped or faulty. Of equal targets, the first counts.
  static std::map<Endpoint, Pool::Member> Select(Pool& pool, std::vector<LabelSet> found) {
    std::map<Endpoint, Pool::Member> members;
    std::set<std::string> faults;
    pool.dropped.clear();
    pool.dropped_count = 0;
    for (LabelSet& labels : found) {
      LabelSet discovered = DiscoveredLabels(pool.job, std::move(labels));
      try {
        if (std::optional<Endpoint> endpoint = EndpointOf(pool.job, discovered)) {
          members.try_emplace(std::move(*endpoint), Pool::Member{std::move(discovered)});
        } else if (const uint64_t limit = pool.job.settings.limits.dropped_targets;
                   ++pool.dropped_count <= limit || limit == 0) {
          pool.dropped.push_back(std::move(discovered));
        }
      } catch (const Error& error) {
        const std::string address = net::HidePassword(config::ValueOf(discovered, config::kAddressLabel));
        const std::string fault = fmt::format("target {} of job {} is left out: {}", ingest::Excerpt(address),
                                              ingest::Excerpt(pool.job.job_name), error.what());
        if (faults.insert(fault).second && !pool.faults.contains(fault)) LogError(fault);
      }
    }
    pool.faults = std::move(faults);
    return members;
  }

  void Synchronise(Pool& pool) {
    Discovery::Snapshot snapshot = pool.discovery->Targets();
    std::map<Endpoint, Pool::Member> members = Select(pool, std::move(snapshot.targets));
    const uint64_t limit = pool.job.settings.limits.targets;
    const std::string refusal =
        limit != 0 && members.size() > limit
            ? fmt::format("target_limit exceeded (number of targets: {}, limit: {})", members.size(), limit)
            : "";
    for (auto& [endpoint, member] : members) {
      auto known = pool.members.extract(endpoint);
      member.target = known ? std::move(known.mapped().target) : std::make_shared<Target>(pool.recipe, endpoint);
      member.target->Refuse(refusal);
      if (!known) scraper_.Add(member.target);
    }
    // After a reload, a source that has yet to answer may well name the rest.
    if (snapshot.is_complete) pool.Dismiss();
    pool.members.merge(members);
  }

  Scraper scraper_;
  net::HttpLoop http_;  // For discovery.
  // A Discovery waits for its callback, which takes this lock, so it must be destroyed outside it.
  mutable std::mutex mutex_;
  std::map<std::string, Pool> pools_;
};

Manager::Manager(Sink& sink, MetadataStore& metadata, std::string user_agent, TermOfTarget term_of)
    : core_(std::make_unique<Core>(sink, metadata, std::move(user_agent), std::move(term_of))) {}

Manager::~Manager() = default;

void Manager::Apply(const config::Config& config) { core_->Apply(config.scrape_configs); }

std::string Manager::TargetsJson(std::string_view state, std::string_view pool) const {
  const auto is_shown = [&](std::string_view which) { return ingest::IsOneOf(state, {"", "any", which}); };
  std::string active;
  std::string dropped;
  std::string counts;
  core_->ForEachPool([&](const std::string& name, const Pool& each) {
    AppendItem(counts, fmt::format("{}:{}", Quoted(name), each.dropped_count));
    if (!pool.empty() && name != pool) return;
    if (is_shown("active")) {
      for (const auto& [endpoint, member] : each.members) {
        if (core_->Scrapes(*member.target)) AppendItem(active, ActiveJson(name, member));
      }
    }
    if (!is_shown("dropped")) return;
    for (const LabelSet& labels : each.dropped) {
      AppendItem(dropped,
                 fmt::format(R"({{"discoveredLabels":{},"scrapePool":{}}})", LabelsJson(labels), Quoted(name)));
    }
  });
  return fmt::format(R"({{"activeTargets":[{}],"droppedTargets":[{}],"droppedTargetCounts":{}}})", active, dropped,
                     is_shown("dropped") ? '{' + counts + '}' : "null");
}

std::string Manager::TargetMetadataJson(std::span<const Matcher> match_target, std::string_view metric,
                                        int64_t limit) const {
  std::string list;
  int64_t targets = 0;
  core_->ForEachPool([&](const std::string& /*name*/, const Pool& pool) {
    for (const auto& [endpoint, member] : pool.members) {
      const auto holds = [&labels = endpoint.labels](const Matcher& matcher) {
        return matcher.Matches(config::ValueOf(labels, matcher.name()));
      };
      if (targets == limit) return;
      if (std::ranges::all_of(match_target, holds) && AppendMetadata(*member.target, metric, list)) ++targets;
    }
  });
  return '[' + list + ']';
}

std::string Manager::ScrapePoolsJson() const {
  std::string names;
  core_->ForEachPool([&](const std::string& name, const Pool& /*pool*/) { AppendItem(names, Quoted(name)); });
  return fmt::format(R"({{"scrapePools":[{}]}})", names);
}

}  // namespace kiln::scrape

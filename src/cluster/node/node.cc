#include "cluster/node/node.h"

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <mutex>

#include "cluster/log/router.h"
#include "cluster/node/cluster_status.h"
#include "cluster/node/enrolment.h"
#include "cluster/node/lookout.h"
#include "cluster/node/node_metrics.h"
#include "cluster/node/reports.h"
#include "cluster/query/federation.h"
#include "storage/fields.h"

namespace kiln::cluster {
namespace {

// The status is wanted most when the brokers are down.
constexpr double kStatusPatienceSeconds = 2;

std::shared_ptr<const net::HttpOptions> HttpBetweenNodes(const Enrolment& enrolment) {
  return std::make_shared<const net::HttpOptions>(
      net::HttpOptions{.authorization = net::Authorization{.credentials = {.text = enrolment.charter().secret}},
                       .tls = enrolment.options().tls,
                       .follow_redirects = false});
}

std::string KeyOfDuty(std::string_view duty) { return "duty " + DigestText(duty); }

}  // namespace

struct Node::Parts {
  Parts(NodeOptions given, const Interrupt& interrupt) : enrolment(std::move(given), interrupt) {
    reports.Offer(std::string(kStatusTopic), [this] { return DescribeSelf().Encode(); });
    steward.Begin();
  }

  SelfReport DescribeSelf() {
    SelfReport report = {options.id, !steward.WhyNotReady(), membership.trouble(), steward.replicas().partitions()};
    const std::lock_guard lock(traits_mutex);
    for (const auto& [name, describe] : traits) {
      if (describe) report.traits[name] = DigestText(describe());
    }
    return report;
  }

  ClusterStatus Survey(const Interrupt& interrupt) {
    return {reports.AskAll(kStatusTopic, interrupt), membership.Owners()};
  }

  Interrupt UntilStopped() {
    return {0, [this] { return is_stopping.load(); }};
  }

  Enrolment enrolment;
  const NodeOptions& options = enrolment.options();
  Log& log = enrolment.log();
  Steward& steward = enrolment.steward();
  Membership& membership = steward.membership();

  std::atomic<bool> is_stopping = false;
  std::mutex traits_mutex;
  std::map<std::string, std::function<std::string()>> traits;

  Router router{log, options.storage.serves_clients, *options.storage.env};
  const std::shared_ptr<const net::HttpOptions> http = HttpBetweenNodes(enrolment);
  Federation federation{
      {.node = options.id, .replica_set = options.replica_set, .http = http, .threads = options.storage.threads},
      log,
      membership,
      steward.replicas()};
  const std::unique_ptr<storage::Reader> usual_reader = federation.NewReader({});
  Reports reports{options.id, membership, http};
  Lookout lookout{enrolment.shared(), options.has_tokens,
                  [this](const Interrupt& interrupt) { return Survey(interrupt).Disagreements(); }};
};

Node::Node(NodeOptions options, const Interrupt& interrupt)
    : parts_(std::make_unique<Parts>(std::move(options), interrupt)) {}

Node::~Node() = default;

const std::string& Node::id() const { return parts_->options.id; }

void Node::HandOver() {
  parts_->is_stopping = true;
  parts_->steward.HandOver();
}

void Node::Offer(const std::string& topic, std::function<std::string()> make) {
  parts_->reports.Offer(topic, std::move(make));
}

std::vector<std::string> Node::CollectReports(std::string_view topic) {
  std::vector<std::string> reports;
  for (Reports::Reply& reply : parts_->reports.AskAll(topic, {})) {
    if (!reply.report.empty()) reports.push_back(std::move(reply.report));
  }
  return reports;
}

void Node::CompareWithOthers(const std::string& trait, std::function<std::string()> describe) {
  const std::lock_guard lock(parts_->traits_mutex);
  parts_->traits[trait] = std::move(describe);
}

void Node::Deliver(const Batch& batch, const Deliveries& deliveries) { parts_->router.Deliver(batch, deliveries); }

void Node::WriteOwn(const Batch& batch, const storage::OwnSeries& own, bool is_limited) {
  parts_->router.WriteOwn(batch, own, is_limited);
}

void Node::Flush() { parts_->steward.replicas().Flush(parts_->UntilStopped()); }

// The next query waits for these records, as for any write.
void Node::Delete(std::span<const compute::Selection> selections) { parts_->router.Delete(selections); }

std::string Node::Backup() { return parts_->steward.replicas().Backup(parts_->UntilStopped()); }

storage::Status Node::status() const { return parts_->steward.replicas().status(); }

std::unique_ptr<storage::Reader> Node::NewReader(const storage::ReadTerms& terms) {
  return parts_->federation.NewReader(terms);
}

std::unique_ptr<compute::Snapshot> Node::Open(std::span<const compute::Selection> selections,
                                              const compute::QueryLimits& limits) {
  return parts_->usual_reader->Open(selections, limits);
}

LabelTable Node::Series(std::span<const compute::Selection> selections) {
  return parts_->usual_reader->Series(selections);
}

bool Node::IsNodeSecret(std::string_view secret) const { return parts_->enrolment.charter().IsSecret(secret); }

bool Node::NeedsTokens() const { return parts_->lookout.is_guarded(); }

std::optional<std::string> Node::WhyNotReady() {
  if (NeedsTokens() && !parts_->options.has_tokens()) return "the cluster has tokens, and this node has none";
  return parts_->steward.WhyNotReady();
}

std::string Node::Answer(std::string_view request) { return parts_->federation.Answer(request); }

std::string Node::Report(std::string_view topic) { return parts_->reports.Own(topic); }

std::string Node::StatusJson(const Interrupt& interrupt) {
  std::vector<int64_t> end_offsets;
  try {
    end_offsets =
        parts_->log.EndOffsets({0, [asking = Stopwatch()] { return asking.Seconds() > kStatusPatienceSeconds; }});
  } catch (const Error&) {
    interrupt.Check();  // The status says that they are missing.
  }
  return parts_->Survey(interrupt).Json(parts_->options.kafka.name, id(), end_offsets);
}

std::string Node::MetricsText() const {
  const NodeReadings readings = {.cluster = parts_->options.kafka.name,
                                 .node = id(),
                                 .replica_set = parts_->options.replica_set,
                                 .is_in_touch = parts_->membership.trouble().empty(),
                                 .disagreements = parts_->lookout.disagreements(),
                                 .owners = parts_->membership.Owners(),
                                 .partitions = parts_->steward.replicas().partitions(),
                                 .appended_bytes = parts_->router.appended_bytes(),
                                 .queries = parts_->federation.counts()};
  return readings.MetricsText();
}

std::optional<int64_t> Node::TermOf(std::string_view duty) const { return parts_->membership.TermOf(duty); }

// Alerts repeat their labels and annotations, so packing lets many times as many fit a message.
void Node::Save(std::string_view duty, std::string_view bytes) {
  parts_->membership.Put(KeyOfDuty(duty), bytes.empty() ? "" : storage::Compress(bytes));
}

std::string Node::Load(std::string_view duty) {
  const std::optional<std::string> packed = parts_->membership.Get(KeyOfDuty(duty), parts_->UntilStopped());
  return packed ? storage::Decompress(*packed) : "";
}

}  // namespace kiln::cluster

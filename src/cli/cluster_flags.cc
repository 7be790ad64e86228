#include "cli/cluster_flags.h"

#include <fmt/format.h>

#include "base/error.h"
#include "cli/client_flags.h"
#include "cli/streams.h"
#include "cluster/log/membership.h"
#include "cluster/partitioning.h"
#include "net/url.h"
#include "objects/object_store.h"

namespace kiln::cli {
namespace {

std::optional<std::string> KafkaNameOf(const Arguments& arguments, std::string_view flag) {
  std::optional<std::string> name = arguments.Text(flag);
  if (name && !cluster::FitsKafkaName(*name)) {
    arguments.Reject(flag, fmt::format("up to {} letters, digits and any of . _ -", cluster::kKafkaNameBytesMax));
  }
  return name;
}

// A bad value is not repeated, as it may hold a secret.
std::string AdvertisedUrlOf(const Arguments& arguments) {
  const std::optional<std::string> text = arguments.Text("advertise-url");
  if (!text) return "";
  const std::optional<net::Url> url = net::Url::Parse(*text);
  if (!url || !url->IsHttp() || !url->user.empty() || !url->password.empty() || url->path.size() > 1 ||
      !url->query.empty()) {
    throw UsageError("--advertise-url takes a URL such as https://kiln-1.example.com:9490, without a user or a path");
  }
  return url->scheme + "://" + url->Authority();
}

// A node that asks clients for a certificate takes the others to do so too, and shows them its own.
net::TlsOptions TlsBetweenNodes(const Arguments& arguments) {
  net::TlsOptions tls = {.ca = SecretFileOf(arguments, "cluster-ca-cert")};
  if (arguments.Text("tls-client-ca")) {
    tls.cert = {.file = arguments.Text("tls-cert").value_or("")};
    tls.key = {.file = arguments.Text("tls-key").value_or(tls.cert.file)};
  }
  return tls;
}

}  // namespace

Flag SharedStoreFlag() {
  return {"cluster-store", "DIR|URL", "A cluster's shared store: s3://bucket/prefix, or a folder that all nodes see"};
}

std::vector<Flag> ClusterFlags() {
  return {
      {.name = "cluster-kafka",
       .value_name = "HOST:PORT",
       .help = "The Kafka brokers that keep a cluster's log",
       .is_list = true},
      SharedStoreFlag(),
      {"cluster", "NAME",
       fmt::format("Starts the names of its topics and groups; by default {}", cluster::KafkaCluster().name)},
      {.name = "cluster-kafka-setting",
       .value_name = "NAME=VALUE",
       .help = "A setting of librdkafka, for those brokers",
       .is_list = true},
      {"cluster-kafka-settings-file", "FILE", "Such settings, one on each line; the place for secrets"},
  };
}

std::vector<Flag> NodeFlags() {
  const cluster::NodeOptions defaults;
  std::vector<Flag> flags = ClusterFlags();
  flags.insert(
      flags.end(),
      {{"cluster-partitions", "N",
        fmt::format("Of a new cluster, for good; by default {}", cluster::kUsualClusterPartitions)},
       {"replica-set", "NAME",
        fmt::format("The nodes of a set hold one copy of the data between them; by default {}", defaults.replica_set)},
       {"node-id", "NAME", "By default as before, and at first the advertised host and port"},
       {"advertise-url", "URL", "Where other nodes reach this one; by default from --listen and the host's name"},
       {"cluster-ca-cert", "FILE", "The authorities to trust for other nodes, as PEM; by default the machine's"},
       {"cluster-session-timeout", "DURATION",
        "A node that is gone for this long loses its partitions; by default " + FormatDuration(defaults.session_ms)},
       {"cluster-publish-interval", "DURATION",
        "How often a partition goes to the shared store, which bounds its replay; by default " +
            FormatDuration(defaults.publish_interval_ms)}});
  return flags;
}

cluster::KafkaCluster KafkaClusterOf(const Arguments& arguments) {
  cluster::KafkaCluster kafka = {KafkaBrokersOf(arguments, "cluster-kafka")};
  try {
    kafka.settings = KafkaSettingsOf(arguments, "cluster-kafka");
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  kafka.name = KafkaNameOf(arguments, "cluster").value_or(kafka.name);
  kafka.partitions = arguments.Count("cluster-partitions", 1, cluster::kClusterPartitionsMax).value_or(0);
  return kafka;
}

// A bad value is not repeated, as it may hold a secret.
std::string SharedStoreOf(const Arguments& arguments) {
  const std::optional<std::string> location = arguments.Text("cluster-store");
  if (!location)
    throw UsageError("a cluster needs --cluster-store: s3://bucket/prefix, or a folder that all nodes see");
  try {
    return objects::CanonicalLocation(*location);
  } catch (const Error& error) {
    throw UsageError(fmt::format("--cluster-store: {}", error.what()));
  }
}

std::optional<cluster::NodeOptions> NodeOptionsOf(const Arguments& arguments) {
  const bool is_node = arguments.Text("cluster-kafka").has_value();
  for (const Flag& flag : NodeFlags()) RequireFor(arguments, {flag.name}, is_node, "--cluster-kafka");
  if (!is_node) return std::nullopt;
  if (arguments.Text("cold")) throw UsageError("a node takes no --cold: its cold tier lies in --cluster-store");

  cluster::NodeOptions options = {.kafka = KafkaClusterOf(arguments),
                                  .shared_store = SharedStoreOf(arguments),
                                  .id = KafkaNameOf(arguments, "node-id").value_or(""),
                                  .url = AdvertisedUrlOf(arguments),
                                  .tls = TlsBetweenNodes(arguments)};
  options.replica_set = KafkaNameOf(arguments, "replica-set").value_or(options.replica_set);
  options.session_ms = arguments.Duration("cluster-session-timeout").value_or(options.session_ms);
  if (options.session_ms < kSecondMs || options.session_ms > kHourMs) {
    arguments.Reject("cluster-session-timeout", "a duration from 1s to 1h");
  }
  options.publish_interval_ms =
      arguments.PositiveDuration("cluster-publish-interval").value_or(options.publish_interval_ms);
  return options;
}

}  // namespace kiln::cli

#include "cli/streams.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/time.h"
#include "server/socket.h"
#include "stream/kafka.h"
#include "stream/pulsar.h"

namespace kiln::cli {
namespace {

constexpr int64_t kStreamBatchWaitMsMax = kSecondMs;

stream::PulsarOptions PulsarOptionsOf(const Arguments& arguments, stream::Subscription subscription) {
  return {.url = *arguments.Text("pulsar"),
          .subscription = std::move(subscription),
          .token_file = arguments.Text("pulsar-token-file").value_or(""),
          .ca_file = arguments.Text("pulsar-ca-file").value_or(""),
          .certificate_file = arguments.Text("pulsar-cert-file").value_or(""),
          .key_file = arguments.Text("pulsar-key-file").value_or("")};
}

stream::ConsumerOptions ConsumerOptionsOf(const Arguments& arguments) {
  stream::ConsumerOptions options = {.labels = arguments.List("labels")};
  if (const std::optional<int64_t> wait_ms = arguments.Duration("stream-batch-wait")) {
    if (*wait_ms > kStreamBatchWaitMsMax) {
      arguments.Reject("stream-batch-wait", "a duration such as 5ms, up to " + FormatDuration(kStreamBatchWaitMsMax));
    }
    options.batch_wait = std::chrono::milliseconds(*wait_ms);
  }
  return options;
}

}  // namespace

void RequireFor(const Arguments& arguments, std::initializer_list<std::string_view> flags, bool is_given,
                std::string_view needed) {
  for (const std::string_view flag : flags) {
    if (!is_given && arguments.Text(flag)) throw UsageError(fmt::format("--{} needs {}", flag, needed));
  }
}

// A bad value is not repeated, as it may hold a secret.
std::string KafkaBrokersOf(const Arguments& arguments, std::string_view flag) {
  const std::vector<std::string> brokers = arguments.List(flag);
  const auto is_broker = [](const std::string& text) {
    if (text.find_first_of("@/ ") != std::string::npos) return false;
    return !absl::StrContains(text, ':') || server::Address::Parse(text).has_value();
  };
  if (brokers.empty() || !std::ranges::all_of(brokers, is_broker)) {
    throw UsageError(fmt::format(
        "--{0} takes brokers such as kafka1:9092,kafka2:9092; TLS and passwords go in --{0}-settings-file", flag));
  }
  return fmt::to_string(fmt::join(brokers, ","));
}

std::vector<stream::KafkaSetting> KafkaSettingsOf(const Arguments& arguments, const std::string& flag) {
  const std::optional<std::string> path = arguments.Text(flag + "-settings-file");
  auto settings = path ? stream::ReadKafkaSettings(*path) : std::vector<stream::KafkaSetting>();
  std::ranges::move(
      stream::ParseKafkaSettings(arguments.Text(flag + "-setting").value_or(""), "--" + flag + "-setting"),
      std::back_inserter(settings));
  return settings;
}

stream::KafkaOptions KafkaOptionsOf(const Arguments& arguments, stream::Subscription subscription) {
  stream::KafkaOptions options = {KafkaBrokersOf(arguments, "kafka"), std::move(subscription)};
  options.settings = KafkaSettingsOf(arguments, "kafka");
  // The flags win over a file that was written for another client.
  options.settings.push_back({"bootstrap.servers", options.brokers, "--kafka"});
  if (arguments.Text("group")) options.settings.push_back({"group.id", options.subscription.group, "--group"});
  return options;
}

std::vector<Flag> StreamFlags() {
  return {
      {"kafka", "HOST:PORT", "Kafka brokers to read --topic from", "", {"pulsar"}, true},
      {"pulsar", "URL", "A Pulsar service to read --topic from, such as pulsar://host:6650"},
      {.name = "topic", .value_name = "NAME", .help = "A topic of events or remote write", .is_list = true},
      {"group", "NAME", fmt::format("The consumer group or subscription; by default {}", stream::Subscription().group)},
      {"dead-letter-topic", "NAME", "Where bad messages are sent, with the cause in their headers"},
      {"labels", "A,B", "Keys of a topic's events that are labels even where they hold numbers"},
      {.name = "kafka-setting", .value_name = "NAME=VALUE", .help = "A setting of librdkafka", .is_list = true},
      {"kafka-settings-file", "FILE", "Such settings, one on each line; the place for secrets"},
      {"pulsar-token-file", "FILE", "A token to authenticate to Pulsar with"},
      {"pulsar-ca-file", "FILE", "The authorities to trust for pulsar+ssl; by default the machine's"},
      {"pulsar-cert-file", "FILE", "A client certificate for pulsar+ssl"},
      {"pulsar-key-file", "FILE", "The private key of that certificate"},
      {"stream-batch-bytes", "SIZE", "Messages are written once this much is gathered; by default it is tuned"},
      {"stream-batch-wait", "DURATION",
       "How long a message waits for others to share its sync; by default a lone one does not"},
  };
}

std::optional<Streams> OpenStreams(const Arguments& arguments) {
  const bool is_kafka = arguments.Text("kafka").has_value();
  const bool is_pulsar = arguments.Text("pulsar").has_value();
  RequireFor(arguments, {"topic", "group", "dead-letter-topic"}, is_kafka || is_pulsar, "--kafka or --pulsar");
  RequireFor(arguments, {"kafka-setting", "kafka-settings-file"}, is_kafka, "--kafka");
  RequireFor(arguments, {"pulsar-token-file", "pulsar-ca-file", "pulsar-cert-file", "pulsar-key-file"}, is_pulsar,
             "--pulsar");
  RequireFor(arguments, {"kafka", "pulsar"}, !arguments.List("topic").empty(), "--topic");
  if (!is_kafka && !is_pulsar) return std::nullopt;

  stream::Subscription subscription = {.topics = arguments.List("topic"),
                                       .dead_letter_topic = arguments.Text("dead-letter-topic").value_or("")};
  subscription.group = arguments.Text("group").value_or(subscription.group);
  Streams streams = {.protocol = is_kafka ? "kafka" : "pulsar", .options = ConsumerOptionsOf(arguments)};
  try {
    streams.source = is_kafka ? stream::OpenKafka(KafkaOptionsOf(arguments, std::move(subscription)))
                              : stream::OpenPulsar(PulsarOptionsOf(arguments, std::move(subscription)));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return streams;
}

}  // namespace kiln::cli

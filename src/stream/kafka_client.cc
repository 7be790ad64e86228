#include "stream/kafka_client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <syslog.h>

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <thread>
#include <utility>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "ingest/text.h"

namespace kiln::stream {
namespace {

using KafkaConf = std::unique_ptr<rd_kafka_conf_t, DestroyWith<rd_kafka_conf_destroy>>;
using ErrorText = std::array<char, 512>;

constexpr std::chrono::milliseconds kDestroyWait{500};

void LogOfKafka(const rd_kafka_t* client, int level, const char* facility_text, const char* text) {
  Metrics& metrics = static_cast<Shared*>(rd_kafka_opaque(client))->metrics;
  const std::string_view facility = facility_text;
  // Both clients get all settings, and each would complain of the other's.
  if (facility == "CONFWARN" && absl::StrContains(text, "will be ignored by this")) return;
  // The library tells of a reset in no other way.
  if (level <= LOG_WARNING && facility == "OFFSET" && absl::StrContains(text, "offset reset")) {
    return metrics.NoteGap(text);
  }
  if (level <= LOG_WARNING) return metrics.NoteClientError(fmt::format("Kafka: {}", text));
  if (level == LOG_DEBUG) LogInfo(fmt::format("Kafka: {}: {}", facility, text));  // Only with the setting `debug`.
}

void CountDeadLetter(rd_kafka_t* /*client*/, const rd_kafka_message_t* letter, void* shared) {
  Metrics& metrics = static_cast<Shared*>(shared)->metrics;
  if (letter->err != RD_KAFKA_RESP_ERR_NO_ERROR) return metrics.NoteLostDeadLetter(rd_kafka_err2str(letter->err));
  ++metrics.dead_letters;
}

std::map<std::string, std::string> DefaultsOf(rd_kafka_type_t type, const KafkaOptions& options) {
  const auto given = [&](std::string_view name) {
    const auto last = std::find_if(options.settings.rbegin(), options.settings.rend(),
                                   [&](const KafkaSetting& setting) { return setting.name == name; });
    return last == options.settings.rend() ? "" : last->value;
  };
  std::map<std::string, std::string> defaults = {{"bootstrap.servers", options.brokers},
                                                 {"client.id", "kiln"},
                                                 {"log.thread.name", "false"},
                                                 {"reconnect.backoff.max.ms", "2000"},
                                                 {"topic.metadata.refresh.interval.ms", "10000"}};
  if (const char* path = SystemCertificates(); path != nullptr && given("ssl.ca.pem").empty()) {
    defaults["ssl.ca.location"] = path;
  }
  if (type == RD_KAFKA_PRODUCER) {
    defaults.insert({{"message.max.bytes", "67108864"}, {"queue.buffering.max.kbytes", "65536"}});
    return defaults;
  }
  defaults.insert({{"group.id", options.subscription.group},
                   {"enable.auto.commit", "false"},
                   {"enable.auto.offset.store", "false"},
                   {"enable.partition.eof", "true"},
                   {"auto.offset.reset", "earliest"},
                   {"check.crcs", "true"},
                   // For each partition. Its queue is small, so it must be filled again soon, even while a fetch for
                   // idle partitions is waiting at the broker.
                   {"queued.max.messages.kbytes", "4096"},
                   {"queued.min.messages", "20000"},
                   {"fetch.queue.backoff.ms", "10"},
                   {"fetch.wait.max.ms", "50"},
                   // Or it would follow the size of one partition's queue.
                   {"fetch.max.bytes", "33554432"}});
  // After a crash, the partitions stay with the dead member for this long. In the newer protocol the broker decides.
  if (!absl::EqualsIgnoreCase(given("group.protocol"), "consumer")) defaults["session.timeout.ms"] = "10000";
  return defaults;
}

// Not a mistyped line that holds a secret.
bool IsPlainWord(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("._-,", c); });
}

void Apply(const KafkaSetting& setting, rd_kafka_conf_t* conf) {
  const auto fail = [&](std::string_view cause) {
    throw Error(ErrorKind::kBadInput, fmt::format("{}: {}", setting.origin, cause));
  };
  if (ingest::IsOneOf(setting.name, {"enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store",
                                     "enable.partition.eof", "log.queue", "log_level", "enabled_events"})) {
    fail(fmt::format("{} cannot be changed: Kiln relies on it to commit offsets and report gaps", setting.name));
  }
  ErrorText error = {};
  const rd_kafka_conf_res_t result =
      rd_kafka_conf_set(conf, setting.name.c_str(), setting.value.c_str(), error.data(), error.size());
  if (result == RD_KAFKA_CONF_OK) return;
  if (result == RD_KAFKA_CONF_UNKNOWN) {
    fail(IsPlainWord(setting.name) && absl::StrContains(setting.name, '.') ? error.data()
                                                                           : "librdkafka has no such setting");
  }
  const bool shows_value = !setting.value.empty() && absl::StrContains(error.data(), setting.value);
  const bool is_safe = IsPlainWord(setting.value) || (!shows_value && absl::StrContains(error.data(), "not supported"));
  fail(is_safe ? error.data() : fmt::format("{} cannot have this value", setting.name));
}

class KafkaDeadLetters : public DeadLetters {
 public:
  KafkaDeadLetters(const KafkaOptions& options, std::shared_ptr<Shared> shared)
      : topic_(options.subscription.dead_letter_topic),
        metrics_(shared->metrics),
        producer_(options, std::move(shared)) {}

  void Send(const Message& letter) override {
    std::unique_ptr<rd_kafka_headers_t, DestroyWith<rd_kafka_headers_destroy>> headers(
        rd_kafka_headers_new(letter.headers.size()));
    for (const auto& [name, value] : letter.headers) {
      rd_kafka_header_add(headers.get(), name.data(), std::ssize(name), value.data(), std::ssize(value));
    }
    const auto bytes = [](const std::string& text) { return text.empty() ? nullptr : const_cast<char*>(text.data()); };
    const std::array<rd_kafka_vu_t, 6> fields = {{
        {RD_KAFKA_VTYPE_TOPIC, {.cstr = topic_.c_str()}},
        {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
        {RD_KAFKA_VTYPE_VALUE, {.mem = {bytes(letter.body), letter.body.size()}}},
        {RD_KAFKA_VTYPE_KEY, {.mem = {bytes(letter.key), letter.key.size()}}},
        {RD_KAFKA_VTYPE_TIMESTAMP, {.i64 = letter.time_ms}},
        {RD_KAFKA_VTYPE_HEADERS, {.headers = headers.get()}},
    }};
    if (const KafkaError error{rd_kafka_produceva(producer_.Client(), fields.data(), fields.size())}) {
      return metrics_.NoteLostDeadLetter(rd_kafka_error_string(error.get()));
    }
    std::ignore = headers.release();  // The message has them now.
  }

  bool Await(std::chrono::milliseconds timeout) override {
    rd_kafka_t* const client = producer_.Client();
    rd_kafka_poll(client, 0);
    return rd_kafka_flush(client, static_cast<int>(timeout.count())) == RD_KAFKA_RESP_ERR_NO_ERROR;
  }

 private:
  const std::string topic_;
  Metrics& metrics_;
  KafkaProducer producer_;
};

}  // namespace

KafkaClient::KafkaClient(rd_kafka_type_t type, const KafkaOptions& options, std::shared_ptr<Shared> shared,
                         OnDelivery on_delivery)
    : shared_(std::move(shared)) {
  KafkaConf conf(rd_kafka_conf_new());
  ErrorText error = {};
  for (const auto& [name, value] : DefaultsOf(type, options)) {
    KILN_CHECK(rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), error.data(), error.size()) ==
               RD_KAFKA_CONF_OK);
  }
  for (const KafkaSetting& setting : options.settings) Apply(setting, conf.get());
  rd_kafka_conf_set_opaque(conf.get(), shared_.get());
  rd_kafka_conf_set_log_cb(conf.get(), LogOfKafka);
  if (type == RD_KAFKA_PRODUCER) {
    rd_kafka_conf_set_dr_msg_cb(conf.get(), on_delivery != nullptr ? on_delivery : CountDeadLetter);
  } else {
    rd_kafka_conf_set_events(conf.get(), RD_KAFKA_EVENT_REBALANCE);
  }
  handle_ = rd_kafka_new(type, conf.get(), error.data(), error.size());
  if (handle_ == nullptr) throw Error(ErrorKind::kBadInput, fmt::format("Kafka's settings: {}", error.data()));
  std::ignore = conf.release();  // The client has it now.
}

// A thread of the library may be held by a name server, or by a request to a dead broker.
KafkaClient::~KafkaClient() {
  std::packaged_task<void()> destroy(
      [handle = handle_, shared = shared_] { rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE); });
  const std::future<void> destroyed = destroy.get_future();
  std::thread thread(std::move(destroy));
  if (destroyed.wait_for(kDestroyWait) == std::future_status::ready) {
    thread.join();
  } else {
    thread.detach();
  }
}

std::optional<std::string> KafkaClient::FatalError() const {
  ErrorText cause = {};
  if (rd_kafka_fatal_error(handle_, cause.data(), cause.size()) == RD_KAFKA_RESP_ERR_NO_ERROR) return std::nullopt;
  return cause.data();
}

KafkaProducer::KafkaProducer(KafkaOptions options, std::shared_ptr<Shared> shared, KafkaClient::OnDelivery on_delivery)
    : options_(std::move(options)),
      shared_(std::move(shared)),
      on_delivery_(on_delivery),
      client_(std::make_unique<KafkaClient>(RD_KAFKA_PRODUCER, options_, shared_, on_delivery_)) {}

rd_kafka_t* KafkaProducer::Client() {
  constexpr int kReportsTimeoutMs = 500;
  if (!client_->FatalError()) return client_->get();
  rd_kafka_flush(client_->get(), kReportsTimeoutMs);
  try {
    client_ = std::make_unique<KafkaClient>(RD_KAFKA_PRODUCER, options_, shared_, on_delivery_);
  } catch (const Error& error) {  // The old one then refuses the next message.
    shared_->metrics.NoteClientError(error.what());
  }
  return client_->get();
}

std::unique_ptr<DeadLetters> OpenKafkaDeadLetters(const KafkaOptions& options, std::shared_ptr<Shared> shared) {
  return std::make_unique<KafkaDeadLetters>(options, std::move(shared));
}

}  // namespace kiln::stream

#include "stream/pulsar_client.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "base/env.h"
#include "base/error.h"
#include "ingest/text.h"
#include "stream/small_file.h"

namespace kiln::stream {
namespace {

constexpr int kOperationTimeoutSeconds = 10;
constexpr int kReconnectDelayMsMax = 2000;
constexpr int kLetterTimeoutMs = 300'000;
constexpr size_t kUnansweredLetterBytesMax = 64 << 20;
constexpr size_t kLetterOverheadBytes = 1024;

class PulsarLog : public pulsar::Logger, public pulsar::LoggerFactory {
 public:
  explicit PulsarLog(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  pulsar::Logger* getLogger(const std::string& /*file*/) override { return new PulsarLog(shared_); }
  bool isEnabled(Level level) override { return level >= LEVEL_WARN; }
  void log(Level /*level*/, int /*line*/, const std::string& message) override {
    shared_->metrics.NoteClientError("Pulsar: " + message);
  }

 private:
  const std::shared_ptr<Shared> shared_;
};

std::string ReadToken(const std::filesystem::path& path) {
  std::string token(ingest::Trim(ReadSmallFile(path)));
  if (token.empty()) throw Error(ErrorKind::kBadInput, fmt::format("{} holds no token", path.string()));
  return token;
}

// The client would find out only when it connects, and not say which file it is.
std::string CheckedPem(const std::filesystem::path& path) {
  if (absl::StrContains(ReadSmallFile(path), "-----BEGIN ")) return path;
  throw Error(ErrorKind::kBadInput, fmt::format("{} is not a PEM file", path.string()));
}

void SetSecurity(const PulsarOptions& options, const std::shared_ptr<Shared>& shared,
                 pulsar::ClientConfiguration& configuration) {
  const bool has_tls_file = !options.ca_file.empty() || !options.certificate_file.empty() || !options.key_file.empty();
  if (has_tls_file && !options.url.starts_with("pulsar+ssl://")) {
    throw Error(ErrorKind::kBadInput, "certificates need a Pulsar URL that starts with pulsar+ssl://");
  }
  if (options.certificate_file.empty() != options.key_file.empty()) {
    throw Error(ErrorKind::kBadInput, "a certificate for Pulsar and its key must be given together");
  }
  configuration.setValidateHostName(true);
  if (!options.ca_file.empty()) {
    configuration.setTlsTrustCertsFilePath(CheckedPem(options.ca_file));
  } else if (const char* path = SystemCertificates()) {
    configuration.setTlsTrustCertsFilePath(path);
  }
  if (!options.certificate_file.empty()) {
    configuration.setTlsCertificateFilePath(CheckedPem(options.certificate_file));
    configuration.setTlsPrivateKeyFilePath(CheckedPem(options.key_file));
    configuration.setAuth(pulsar::AuthTls::create(options.certificate_file, options.key_file));
  }
  if (options.token_file.empty()) return;
  const pulsar::TokenSupplier supplier = [path = options.token_file, first = ReadToken(options.token_file), shared] {
    try {
      return ReadToken(path);
    } catch (const Error& error) {
      shared->metrics.NoteClientError(
          fmt::format("Pulsar: using the token that was read at the start: {}", error.what()));
      return first;
    }
  };
  configuration.setAuth(pulsar::AuthToken::create(supplier));
}

class PulsarDeadLetters : public DeadLetters {
 public:
  PulsarDeadLetters(const pulsar::Client& client, std::string topic, std::shared_ptr<Shared> shared)
      : client_(client), topic_(std::move(topic)), shared_(std::move(shared)) {}

  void Send(const Message& letter) override {
    mailbox_.Serve();
    const size_t bytes = kLetterOverheadBytes + letter.body.size();
    if (unanswered_bytes_ > kUnansweredLetterBytesMax) {
      return shared_->metrics.NoteLostDeadLetter("too many are unanswered");
    }
    unanswered_bytes_ += bytes;
    pulsar::MessageBuilder builder;
    builder.setContent(letter.body).setEventTimestamp(letter.time_ms);
    if (!letter.key.empty()) builder.setPartitionKey(letter.key);
    for (const auto& [name, value] : letter.headers) builder.setProperty(name, value);
    unsent_.emplace_back(builder.build(), bytes);
    Flush();
  }

  bool Await(std::chrono::milliseconds timeout) override {
    const Clock::time_point deadline = Clock::now() + timeout;
    for (mailbox_.Serve(); unanswered_bytes_ > 0 && Clock::now() < deadline; mailbox_.Serve()) {
      wakeup_->WaitUntil(deadline);
    }
    return unanswered_bytes_ == 0;
  }

 private:
  void Flush() {
    if (!producer_) return Connect();
    for (const auto& [message, bytes] : std::exchange(unsent_, {})) {
      producer_->sendAsync(message, mailbox_.To([this, bytes](pulsar::Result result, const pulsar::MessageId& /*id*/) {
        Count(result, bytes);
      }));
    }
  }

  void Connect() {
    if (std::exchange(is_connecting_, true)) return;
    pulsar::ProducerConfiguration configuration;
    configuration.setBatchingEnabled(false).setSendTimeout(kLetterTimeoutMs);
    configuration.setMaxPendingMessages(0).setMaxPendingMessagesAcrossPartitions(0);  // Send bounds them.
    client_.createProducerAsync(topic_, configuration,
                                mailbox_.To([this](pulsar::Result result, const pulsar::Producer& producer) {
                                  is_connecting_ = false;
                                  if (result == pulsar::ResultOk) {
                                    producer_ = producer;
                                    return Flush();
                                  }
                                  for (const auto& [message, bytes] : std::exchange(unsent_, {})) Count(result, bytes);
                                }));
  }

  void Count(pulsar::Result result, size_t bytes) {
    unanswered_bytes_ -= bytes;
    if (result != pulsar::ResultOk) return shared_->metrics.NoteLostDeadLetter(pulsar::strResult(result));
    ++shared_->metrics.dead_letters;
  }

  pulsar::Client client_;
  const std::string topic_;
  const std::shared_ptr<Shared> shared_;
  const std::shared_ptr<Wakeup> wakeup_ = std::make_shared<Wakeup>();
  Mailbox mailbox_{wakeup_};
  std::optional<pulsar::Producer> producer_;
  bool is_connecting_ = false;
  std::vector<std::pair<pulsar::Message, size_t>> unsent_;
  size_t unanswered_bytes_ = 0;
};

}  // namespace

pulsar::Client MakePulsarClient(const PulsarOptions& options, const std::shared_ptr<Shared>& shared) {
  // The URL is not repeated, in case it holds a password.
  const auto bad_url = [] {
    return Error(ErrorKind::kBadInput, "a Pulsar URL is pulsar://HOST:PORT or pulsar+ssl://HOST:PORT, without a user");
  };
  const bool has_scheme = options.url.starts_with("pulsar://") || options.url.starts_with("pulsar+ssl://");
  if (!has_scheme || absl::StrContains(options.url, '@')) throw bad_url();
  pulsar::ClientConfiguration configuration;
  configuration.setLogger(new PulsarLog(shared));  // The client deletes it.
  configuration.setOperationTimeoutSeconds(kOperationTimeoutSeconds).setMaxBackoffIntervalMs(kReconnectDelayMsMax);
  configuration.setStatsIntervalInSeconds(0);
  SetSecurity(options, shared, configuration);
  try {
    return {options.url, configuration};
  } catch (const std::logic_error&) {
    throw bad_url();
  }
}

std::unique_ptr<DeadLetters> OpenPulsarDeadLetters(const pulsar::Client& client, std::string topic,
                                                   std::shared_ptr<Shared> shared) {
  return std::make_unique<PulsarDeadLetters>(client, std::move(topic), std::move(shared));
}

}  // namespace kiln::stream

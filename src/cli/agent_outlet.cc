#include "cli/agent_outlet.h"

#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "agent/exposition.h"
#include "agent/sampler.h"
#include "base/error.h"
#include "catalogue/signals.h"
#include "cli/client_flags.h"
#include "cli/streams.h"
#include "storage/frame.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kSpoolBytesMin = 1 << 20;

server::HttpLimits OutletHttpLimits() {
  return {.connections_max = 32,
          .header_bytes_max = 16 << 10,
          .body_bytes_max = 4 << 10,
          .stop_grace_ms = kSecondMs,
          .has_flags = false};
}

// A bad value is not repeated, as it may hold a secret.
net::Url PushUrlOf(std::string text) {
  if (text.find("://") == std::string::npos) text.insert(0, "http://");
  const std::optional<net::Url> url = net::Url::Parse(text);
  if (!url || !url->IsHttp() || text.find_first_of("?#") != std::string::npos) {
    throw UsageError("--url takes a server's URL, such as http://127.0.0.1:9490");
  }
  return *url;
}

std::string HostnameIn(const agent::LabelMap& labels) {
  const auto name = labels.find(std::string(catalogue::kHostLabel));
  return name == labels.end() ? "" : name->second;
}

}  // namespace

std::filesystem::path DefaultSpoolFor(const std::string& destination) {
  const std::string name =
      fmt::format("spool-{:08x}", storage::Checksum(HostnameIn(agent::WithHostname({})) + ' ' + destination));
  for (const auto& [variable, below] :
       {std::pair("STATE_DIRECTORY", ""), {"XDG_STATE_HOME", "kiln"}, {"HOME", ".local/state/kiln"}}) {
    const char* const value = std::getenv(variable);
    const std::string_view folders = value == nullptr ? "" : value;  // systemd may name several.
    if (folders.starts_with('/')) return std::filesystem::path(folders.substr(0, folders.find(':'))) / below / name;
  }
  return std::filesystem::path("/var/lib/kiln-agent") / name;
}

std::vector<Flag> OutletFlags() {
  std::vector<Flag> flags = {
      {"url", "URL", "The Kiln to push to; http://127.0.0.1:9490 unless --kafka or --listen is given", "", {"kafka"}},
      {"bearer-token-file", "FILE", "Another name for --token-file", "", {"token-file"}},
      {"ca-file", "FILE", "Another name for --ca-cert", "", {"ca-cert"}},
      {.name = "kafka", .value_name = "HOST:PORT", .help = "Kafka brokers to push to", .is_list = true},
      {"topic", "NAME", "The topic for --kafka"},
      {.name = "kafka-setting", .value_name = "NAME=VALUE", .help = "A setting of librdkafka", .is_list = true},
      {"kafka-settings-file", "FILE", "Such settings, one on each line; the place for secrets"},
      {"spool", "DIR", "Where samples wait while they cannot be sent; by default under ~/.local/state/kiln"},
      {"spool-bytes", "SIZE", "Beyond this, the oldest waiting samples are dropped", "256MiB"},
      {"listen", "HOST:PORT", "Serves /metrics there, for a Prometheus to scrape"},
  };
  const std::vector<Flag> client = ClientFlags();
  flags.insert(flags.begin() + 1, client.begin(), client.end());
  return flags;
}

OutletOptions::OutletOptions(const Arguments& arguments)
    : spool(arguments.Text("spool")), spool_bytes(*arguments.Bytes("spool-bytes")) {
  const bool is_kafka = arguments.Text("kafka").has_value();
  RequireFor(arguments, {"topic", "kafka-setting", "kafka-settings-file"}, is_kafka, "--kafka");
  RequireFor(arguments, {"kafka"}, arguments.Text("topic").has_value(), "--topic");
  if (spool_bytes < kSpoolBytesMin) arguments.Reject("spool-bytes", "a size of 1MiB or more");
  if (const std::optional<std::string> text = arguments.Text("listen")) {
    listen = server::Address::Parse(*text);
    if (!listen) arguments.Reject("listen", "an address such as 0.0.0.0:9400");
  }
  if (arguments.Text("url") || (!is_kafka && !listen)) {
    url = PushUrlOf(arguments.Text("url").value_or(server::Address().ToString()));
  }
  RequireFor(arguments, {"token-file", "bearer-token-file", "ca-cert", "ca-file", "client-cert", "client-key"},
             url.has_value(), "--url");
  if (url) {
    http = ClientOptionsOf(arguments, arguments.Text("bearer-token-file") ? "bearer-token-file" : "token-file",
                           arguments.Text("ca-file") ? "ca-file" : "ca-cert");
  }
  try {
    if (is_kafka) kafka = KafkaOptionsOf(arguments, {.topics = {*arguments.Text("topic")}});
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

AgentOutlet::AgentOutlet(const OutletOptions& options, agent::LabelMap labels) : labels_(std::move(labels)) {
  try {
    if (options.url) destination_ = agent::OpenHttpDestination(*options.url, options.http);
    if (options.kafka) destination_ = agent::OpenKafkaDestination(*options.kafka, HostnameIn(labels_));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (options.listen) {
    latest_.emplace();
    http_.emplace(*options.listen, [this](const auto& request) { return Handle(request); }, OutletHttpLimits());
    LogInfo("listening on http://" + http_->address().ToString());
  }
  if (destination_) {
    OpenSpool(options);
    pusher_.emplace(*destination_, *spool_);
  }
}

void AgentOutlet::OpenSpool(const OutletOptions& options) {
  const std::filesystem::path directory = options.spool.value_or(DefaultSpoolFor(destination_->name()));
  try {
    const uint64_t waiting = spool_.emplace(Env::System(), directory, options.spool_bytes).status().parcels;
    LogInfo(fmt::format("pushing to {}; the spool {} holds {} requests", destination_->name(), directory.string(),
                        waiting));
  } catch (const Error& error) {
    if (options.spool) throw;
    spool_.emplace(Env::System(), "", options.spool_bytes);
    LogWarning(fmt::format("pushing to {}, with only {} MiB of RAM for an outage: {}; give a folder with --spool",
                           destination_->name(), agent::Spool::kRamBytesMax >> 20, error.what()));
  }
}

server::Response AgentOutlet::Handle(const server::Request& request) const {
  const std::string text_type(server::kTextType);
  if (request.path != "/metrics") return {404, text_type, "the agent serves only /metrics\n"};
  if (request.method != "GET" && request.method != "HEAD") {
    return {405, text_type, "/metrics takes GET\n", {{"Allow", "GET, HEAD"}}};
  }
  return {200, "text/plain; version=0.0.4; charset=utf-8", agent::ExpositionOf(latest_->Get())};
}

void AgentOutlet::Write(const Batch& batch) {
  if (latest_) latest_->Write(batch);
  if (pusher_) pusher_->Write(batch);
}

void AgentOutlet::Report(int64_t time_ms) {
  if (!pusher_) return;
  const agent::Pusher::Totals totals = pusher_->totals();
  const agent::Spool::Status spool = spool_->status();
  Batch batch;
  agent::AddEvent({agent::LabelKeyOf(labels_),
                   {{"kiln_agent_sent_samples_total", static_cast<double>(totals.sent_samples)},
                    {"kiln_agent_refused_samples_total", static_cast<double>(totals.refused_samples)},
                    {"kiln_agent_dropped_samples_total", static_cast<double>(spool.dropped_samples)},
                    {"kiln_agent_spool_damaged_files_total", static_cast<double>(spool.damaged_files)},
                    {"kiln_agent_spool_bytes", static_cast<double>(spool.bytes)}}},
                  time_ms, batch);
  try {
    Write(batch);
  } catch (const Error& error) {
    LogWarning(error.what());
  }
}

bool AgentOutlet::Stop() {
  http_.reset();
  if (!pusher_ || pusher_->Stop()) return true;
  const agent::Spool::Status spool = spool_->status();
  if (spool.parcels_in_ram > 0) {
    LogError(fmt::format("{} requests could be neither sent nor spooled, and are lost", spool.parcels_in_ram));
    return false;
  }
  LogInfo(fmt::format("{} requests wait in the spool for the next start", spool.parcels));
  return true;
}

}  // namespace kiln::cli

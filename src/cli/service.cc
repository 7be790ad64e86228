#include "cli/service.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "access/keyring.h"
#include "base/allocator.h"
#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cli/access_flags.h"
#include "cli/common_flags.h"
#include "cli/doctor_flags.h"
#include "cli/doctor_series.h"
#include "cli/live_rules.h"
#include "cli/own_card.h"
#include "scrape/reports.h"
#include "server/version.h"
#include "storage/ram_shares.h"
#include "storage/shards.h"
#include "tuning/tuner.h"

namespace kiln::cli {
namespace {

// The usual soft limit of 1,024 would let clients take the descriptors that the store needs.
void RaiseFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string AddressForOthers(server::Address address) {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  const bool is_wildcard = address.host.empty() || address.host == "0.0.0.0" || address.host == "::";
  if (is_wildcard && gethostname(name.data(), HOST_NAME_MAX) == 0) address.host = name.data();
  return address.ToString();
}

// Null if NVML does not show it.
std::shared_ptr<const OwnCard> WatchOwnCard(compute::Accelerator& accelerator) {
  try {
    return std::make_shared<const OwnCard>(gpu::Nvml::Open(), OwnBusIds(accelerator));
  } catch (const Error& error) {
    LogWarning(fmt::format("/metrics will lack the readings of Kiln's GPU: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

Service::Service(const Arguments& arguments, server::ApiOptions api_options, const compute::GpuChoice& gpus)
    : options_(StoreOptionsOf(arguments)),
      api_options_(std::move(api_options)),
      self_interval_ms_(*arguments.Duration("self-metrics-interval")),
      doctor_interval_ms_(*arguments.Duration("doctor-interval")) {
  const std::optional<server::Address> address = server::Address::Parse(*arguments.Text("listen"));
  if (!address) arguments.Reject("listen", "an address such as 127.0.0.1:9490");
  tls_ = TlsOf(arguments);
  api_options_.guard = GuardOptionsOf(arguments, *address);
  api_options_.doctor = DoctorSettingsOf(arguments);
  const std::optional<std::string> live_rules = arguments.Text(kLiveWindowsFlag);
  options_.live_rules = live_rules ? ReadLiveRules(*live_rules) : std::vector<storage::LiveRule>();
  const compute::Hardware hardware = compute::ChooseHardware(DeviceOf(arguments), gpus);
  LogInfo(fmt::format("Kiln {}; {}", server::Version(), hardware.explanation));
  options_.accelerator = hardware.accelerator;
  options_.partitions = storage::EvenPartitions(options_);
  options_.tuner = api_options_.tuner;

  RaiseFileLimit();
  KeepFreedMemoryForReuse(storage::RamShares(options_).kept_bytes);
  api_options_.accelerator = options_.accelerator.get();
  const std::shared_ptr<const OwnCard> card = has_gpu() ? WatchOwnCard(*options_.accelerator) : nullptr;
  if (card) api_options_.clock_events = [card] { return card->ClockEvents(); };
  api_.emplace(api_options_);
  if (card) api_->metrics().Include([card] { return card->MetricsText(); });
  try {
    http_.emplace(
        *address, [this](const server::Request& request) { return api_->Handle(request); }, server::HttpLimits(),
        &*api_, tls_.get());
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}; choose another address with --listen", error.what()));
  }
}

storage::Store& Service::Open(const std::filesystem::path& directory) {
  const Stopwatch opening;
  options_.directory = directory;
  const storage::Status status = store_.emplace(options_).status();
  LogInfo(fmt::format("opened {} in {:.2f} s: {} series, {} blocks, {} cold files", directory.string(),
                      opening.Seconds(), status.series, status.blocks, status.cold_files));
  Use(*store_);
  return *store_;
}

storage::Database& Service::Join(cluster::NodeOptions options, const Interrupt& interrupt) {
  const std::shared_ptr<access::Keyring> keyring = api_options_.guard.keyring;
  options.has_tokens = [keyring] { return keyring->Status().state != access::Keyring::State::kOpen; };
  options.storage = options_;
  if (options.url.empty()) options.url = scheme() + AddressForOthers(http_->address());
  cluster::Node& node = node_.emplace(options, interrupt);
  node.CompareWithOthers("tokens", [keyring] { return keyring->Contents(); });
  node.CompareWithOthers("--retention",
                         [retention_ms = options_.retention_ms] { return std::to_string(retention_ms.value_or(0)); });
  LogInfo(fmt::format("joined the cluster {} as the node {} of the replica set {}, at {}", options.kafka.name,
                      node.id(), options.replica_set, options.url));
  api_->Join(node);
  Use(node);
  return node;
}

void Service::Use(storage::Database& database) {
  database_ = &database;
  own_sink_.emplace(database);
  unlimited_sink_.emplace(storage::OwnSink::PastLimits(database));
  if (options_.retention_ms) {
    LogInfo(fmt::format("samples {} older than the newest are deleted", FormatDuration(*options_.retention_ms)));
  }
}

storage::Store& Service::OpenScratch(const std::filesystem::path& directory) {
  options_.spills = !options_.cold.empty();
  return Open(directory);
}

Monitoring& Service::Monitor(MonitoringFlags flags, Configuration configuration) {
  cluster::Node* const node = node_ ? &*node_ : nullptr;
  rules::Options options = {.source = database_,
                            .sink = &*own_sink_,
                            .state_directory = options_.directory / "alerts",
                            .sharing = node,
                            .external_url = flags.external_url.value_or(scheme() + AddressForOthers(http_->address())),
                            .resend_delay_ms = flags.resend_delay_ms,
                            .outage_tolerance_ms = flags.outage_tolerance_ms};
  options.query.lookback_ms = api_options_.lookback_ms;
  options.query.memory_bytes_max = api_options_.query_memory_bytes_max;
  options.query.features = api_options_.features;
  options.query.timeout_ms = api_options_.query_timeout_ms;
  options.threads = std::min(std::max(options.threads, UsableCores()), api_options_.queries_at_once_max);
  Sink& scraped = scrape_sink_.emplace(*database_, scrape::kReportMetrics);
  api_->Attach(
      monitoring_.emplace(std::move(flags), std::move(configuration), std::move(options), scraped, *api_, node));
  return *monitoring_;
}

void Service::Consume(Streams streams) {
  server::Metrics& metrics = api_->metrics();
  metrics.Include([shared = streams.source->shared()] { return shared->metrics.Text(); });
  streams.options.push = {.decoded_bytes_max = api_options_.decoded_bytes_max, .metadata = &api_->metadata()};
  streams.options.batch_tuner = &options_.tuner->stream_batch;
  streams.options.on_stored = [&metrics, protocol = streams.protocol](const ingest::Report& report) {
    metrics.CountIngest(protocol, report);
  };
  consumer_.emplace(std::move(streams.source), *database_, std::move(streams.options));
}

void Service::Ready() {
  api_->Attach(*database_);
  if (self_interval_ms_ > 0) {
    const auto fill = [this](int64_t /*time_ms*/, const std::stop_token& /*stop*/, rules::Output& output) {
      AddOwnMetrics(api_->MetricsText(), node_ ? node_->id() : "", output);
    };
    self_scraper_.emplace("Kiln's own metrics", fill, *unlimited_sink_, self_interval_ms_);
  }
  if (doctor_interval_ms_ > 0) {
    doctor_.emplace("the doctor's series", DoctorSeries(*database_, api_options_, doctor_interval_ms_),
                    *unlimited_sink_, doctor_interval_ms_, [this] { return !node_ || node_->TermOf("doctor"); });
  }
  LogInfo("the web page and the API are listening on " + url());
}

void Service::Stop() {
  if (node_) node_->HandOver();
  http_.reset();
  doctor_.reset();
  self_scraper_.reset();
  consumer_.reset();
  monitoring_.reset();
  try {
    if (store_) store_->Checkpoint();
  } catch (const std::exception& error) {
    LogWarning(fmt::format("cannot seal the head, so the next start replays the log: {}", error.what()));
  }
}

}  // namespace kiln::cli

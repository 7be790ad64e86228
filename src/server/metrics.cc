#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/env.h"
#include "base/limits.h"
#include "compute/shards/sharded_accelerator.h"
#include "server/version.h"
#include "tuning/stages.h"

namespace kiln::server {
namespace {

using prometheus::Registry;
using Counters = prometheus::Family<prometheus::Counter>;

Counters& AddCounters(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Family<prometheus::Gauge>& AddGauges(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

prometheus::Histogram& AddLatencies(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(
      {}, prometheus::Histogram::BucketBoundaries{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10});
}

void AddGauge(Registry& registry, const std::string& name, const std::string& help, double value) {
  AddGauges(registry, name, help).Add({}).Set(value);
}

void AddCounter(Registry& registry, const std::string& name, const std::string& help, double value) {
  AddCounters(registry, name, help).Add({}).Increment(value);
}

double SecondsIn(timeval time) { return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6; }

void DescribeProcess(Registry& registry) {
  if (rusage usage = {}; getrusage(RUSAGE_SELF, &usage) == 0) {
    AddCounter(registry, "process_cpu_seconds_total", "User and system CPU time.",
               SecondsIn(usage.ru_utime) + SecondsIn(usage.ru_stime));
  }
  uint64_t all_pages = 0;
  uint64_t resident_pages = 0;
  uint64_t file_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> all_pages >> resident_pages >> file_pages)) return;
  const uint64_t page_bytes = getpagesize();
  AddGauge(registry, "process_virtual_memory_bytes", "Address space in use.", all_pages * page_bytes);
  AddGauge(registry, "process_resident_memory_bytes", "RAM in use, mapped blocks included.",
           resident_pages * page_bytes);
  AddGauge(registry, "kiln_anonymous_memory_bytes", "RAM in use that no file backs.",
           (resident_pages - file_pages) * page_bytes);
}

void DescribeStages(Registry& registry) {
  const tuning::StageTotals totals = tuning::ProcessStages().totals();
  const auto of = [&](tuning::Stage stage) { return totals[static_cast<size_t>(stage)]; };
  using enum tuning::Stage;
  AddCounter(registry, "kiln_parse_seconds_total", "Time spent decoding writes.", of(kParsing).seconds);
  AddCounter(registry, "kiln_log_write_seconds_total", "Time spent appending to logs and syncing.", of(kDisk).seconds);
  AddCounter(registry, "kiln_log_written_bytes_total", "Bytes appended to logs.", of(kDisk).bytes);
  AddCounter(registry, "kiln_gpu_kernel_seconds_total", "Time spent waiting for kernels.", of(kKernel).seconds);
  AddCounter(registry, "kiln_gpu_copy_seconds_total", "Time spent copying to and from the GPU.", of(kPcie).seconds);
  AddCounter(registry, "kiln_gpu_copy_bytes_total", "Bytes copied to and from the GPU.", of(kPcie).bytes);
}

void DescribeLimits(Registry& registry) {
  Counters& refusals = AddCounters(registry, "kiln_limit_refusals_total",
                                   "Requests, or for the limits on series and times samples, that a limit refused.");
  for (const LimitFacts& facts : AllLimits()) {
    refusals.Add({{"limit", std::string(facts.flag)}}).Increment(static_cast<double>(RefusalsOf(facts.limit)));
  }
  AddGauge(registry, "kiln_active_series_limit", "The value of --max-active-series.", LimitOf(Limit::kActiveSeries));
  AddGauge(registry, "kiln_index_limit_bytes", "The value of --max-index-bytes.", LimitOf(Limit::kIndexBytes));
}

void DescribeDisk(const std::filesystem::path& directory, Registry& registry) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(directory, error);
  if (error) return;
  AddGauge(registry, "kiln_disk_available_bytes", "Room left on the data folder's file system.", space.available);
  AddGauge(registry, "kiln_disk_size_bytes", "Size of the data folder's file system.", space.capacity);
}

void DescribeLiveWindows(std::span<const storage::LiveRuleStatus> rules, Registry& registry) {
  auto& groups = AddGauges(registry, "kiln_live_window_groups", "Groups that a live window holds bins for.");
  Counters& events = AddCounters(registry, "kiln_live_window_events_total",
                                 "Events that a live window matched, by what became of them.");
  for (const storage::LiveRuleStatus& rule : rules) {
    groups.Add({{"window", rule.name}}).Set(static_cast<double>(rule.groups));
    for (const auto& [outcome, count] : {std::pair("binned", rule.binned_total),
                                         {"redelivered", rule.redelivered_total},
                                         {"late", rule.late_total},
                                         {"early", rule.early_total},
                                         {"too_many_groups", rule.overflowed_total}}) {
      events.Add({{"window", rule.name}, {"outcome", outcome}}).Increment(static_cast<double>(count));
    }
  }
}

void DescribeShards(compute::ShardedAccelerator& accelerator, Registry& registry) {
  auto& lost = AddGauges(registry, "kiln_shard_lost", "1 once an error has made the shard's GPU useless.");
  Counters& failures = AddCounters(registry, "kiln_shard_failures_total", "Calls that failed on the shard's GPU.");
  Counters& scans = AddCounters(registry, "kiln_shard_scans_total", "The shard's parts of scans, by back end.");
  for (uint32_t number = 0; number < accelerator.shards(); ++number) {
    compute::Accelerator& shard = accelerator.shard(number);
    prometheus::Labels labels = {{"shard", std::to_string(number)}, {"cuda_device", std::to_string(shard.card())}};
    lost.Add(labels).Set(shard.device().is_lost() ? 1 : 0);
    failures.Add(labels).Increment(static_cast<double>(shard.device().failures()));
    labels["backend"] = "cuda";
    scans.Add(labels).Increment(static_cast<double>(accelerator.scans(number).on_gpu));
    labels["backend"] = "cpu";
    scans.Add(labels).Increment(static_cast<double>(accelerator.scans(number).on_cpu));
  }
  Counters& merges = AddCounters(registry, "kiln_shard_merges_total", "Merges of the shards' results, by their way.");
  merges.Add({{"via", "nccl"}}).Increment(static_cast<double>(accelerator.merges().with_nccl));
  merges.Add({{"via", "host"}}).Increment(static_cast<double>(accelerator.merges().on_host));
  AddGauge(registry, "kiln_nccl_up", "1 while NCCL merges the shards' results.", accelerator.nccl() != nullptr ? 1 : 0);
}

void DescribeGpus(compute::Accelerator* accelerator, Registry& registry) {
  std::set<int> cards;
  bool is_any_lost = false;
  uint64_t failures = 0;
  for (uint32_t number = 0; accelerator != nullptr && number < accelerator->shards(); ++number) {
    compute::Accelerator& shard = accelerator->shard(number);
    is_any_lost = is_any_lost || shard.device().is_lost();
    if (cards.insert(shard.card()).second) failures += shard.device().failures();
  }
  AddGauge(registry, "kiln_gpu_lost", "1 once an error has made a GPU useless until a restart.", is_any_lost ? 1 : 0);
  AddCounter(registry, "kiln_gpu_failures_total", "Allocations, copies and launches that failed on a GPU.", failures);
  if (accelerator != nullptr && accelerator->sharded() != nullptr) DescribeShards(*accelerator->sharded(), registry);
}

void Describe(const storage::Status& status, Registry& registry) {
  DescribeLiveWindows(status.live_rules, registry);
  auto& samples = AddGauges(registry, "kiln_tier_samples", "Users' samples, each counted in its fastest tier.");
  auto& bytes = AddGauges(registry, "kiln_tier_bytes", "Bytes of users' samples that each tier holds.");
  for (size_t tier = 0; tier < compute::kTiers; ++tier) {
    const prometheus::Labels labels = {{"tier", std::string(compute::kTierNames[tier])}};
    samples.Add(labels).Set(static_cast<double>(status.tiers[tier].samples));
    bytes.Add(labels).Set(static_cast<double>(status.tiers[tier].bytes));
  }

  const auto gauge = [&](const std::string& name, const std::string& help, double value) {
    AddGauge(registry, name, help, value);
  };
  gauge("kiln_own_samples", "Samples of the series that Kiln writes itself, in all tiers.", status.own.samples);
  gauge("kiln_own_bytes", "Bytes of the series that Kiln writes itself, in all tiers.", status.own.bytes);
  gauge("kiln_series", "Series in the index, which those leave that only the cold tier has.", status.series);
  gauge("kiln_active_series", "Series with a sample in the head, or from the last hour.", status.active_series);
  gauge("kiln_index_bytes", "About the RAM that the index takes.", status.index_bytes);
  gauge("kiln_blocks", "Blocks on disk.", status.blocks);
  gauge("kiln_log_bytes", "Size of the write-ahead log.", status.log_bytes);
  gauge("kiln_log_waiting_batches", "Batches that wait for the log's next sync.", status.log_waiting_batches);
  gauge("kiln_cold_files", "Parquet files in the cold tier.", status.cold_files);
  gauge("kiln_cold_cache_bytes", "RAM that holds what was read from the cold tier.", status.cold_cache_bytes);
  gauge("kiln_blocks_to_spill", "Blocks that are due for the cold tier, and not yet Parquet.", status.blocks_to_spill);
  gauge("kiln_deletions_to_purge", "Deletions whose samples are hidden, and still take up space.",
        status.deletions_to_purge);
  if (!status.user_times.empty()) {
    gauge("kiln_oldest_sample_timestamp_seconds", "Time of the oldest sample that a user stored.",
          status.user_times.min_ms / 1e3);
    gauge("kiln_newest_sample_timestamp_seconds", "Time of the newest sample that a user stored.",
          status.user_times.max_ms / 1e3);
  }

  const auto counter = [&](const std::string& name, const std::string& help, double value) {
    AddCounter(registry, name, help, value);
  };
  counter("kiln_stored_samples_total", "Samples stored, late ones included.", status.stored_samples_total);
  counter("kiln_late_samples_total", "Samples stored although their series had a newer one.",
          status.late_samples_total);
  counter("kiln_repeated_samples_total", "Samples dropped because their series had one at that time.",
          status.repeated_samples_total);
  counter("kiln_conflicting_samples_total", "Repeated samples whose value differed from the stored one.",
          status.conflicting_samples_total);
  counter("kiln_log_syncs_total", "Syncs of the write-ahead log.", status.log_syncs_total);
  counter("kiln_seals_total", "Partitions of the head sealed into blocks.", status.seals_total);
  counter("kiln_merges_total", "Merges of blocks.", status.merges_total);
  counter("kiln_maintenance_failures_total", "Background seals, merges and tier moves that failed.",
          status.maintenance_failures_total);
  counter("kiln_spilled_blocks_total", "Blocks moved to the cold tier.", status.spilled_blocks_total);
  counter("kiln_cold_failures_total", "Background work on the cold tier that failed.", status.cold_failures_total);
  counter("kiln_cold_read_bytes_total", "Bytes read from the cold tier.", status.cold_read_bytes_total);
  counter("kiln_gpu_fallbacks_total", "Queries and rules that the GPU could not finish, and that moved to the CPU.",
          promql::QueriesMovedToCpu());
}

}  // namespace

struct Metrics::Families {
  Registry registry;
  Counters& requests = AddCounters(registry, "kiln_http_requests_total", "Requests answered, by route and status.");
  prometheus::Histogram& query_seconds = AddLatencies(
      registry, "kiln_query_duration_seconds", "Time from a query's text to its result, for those that succeeded.");
  prometheus::Histogram& write_seconds =
      AddLatencies(registry, "kiln_write_duration_seconds", "Time from an HTTP write's whole body to its answer.");
  prometheus::Counter& write_bytes =
      AddCounters(registry, "kiln_write_bytes_total", "Bytes of the bodies of HTTP writes, as sent.").Add({});
  Counters& refused = AddCounters(registry, "kiln_writes_refused_total", "HTTP writes not stored whole, by cause.");
  Counters& scan_seconds = AddCounters(registry, "kiln_query_scan_seconds_total", "Time in scans, by back end.");
  Counters& scanned = AddCounters(registry, "kiln_query_samples_total", "Samples scanned, by back end and tier.");
  Counters& events = AddCounters(registry, "kiln_ingest_events_total", "Events accepted.");
  Counters& samples = AddCounters(registry, "kiln_ingest_samples_total", "Samples accepted, repeated ones included.");
  Counters& rejected = AddCounters(registry, "kiln_ingest_rejected_events_total", "Events rejected as invalid.");
  Counters& histograms =
      AddCounters(registry, "kiln_ingest_skipped_histograms_total", "Native histograms received and not stored.");
  Counters& exemplars =
      AddCounters(registry, "kiln_ingest_skipped_exemplars_total", "Exemplars received and not stored.");
  prometheus::Counter& shed =
      AddCounters(registry, "kiln_ingest_shed_samples_total", "Samples left out under load, as --shed allows.").Add({});
};

Metrics::Metrics(compute::Accelerator* accelerator)
    : accelerator_(accelerator), families_(std::make_unique<Families>()) {
  AddGauges(families_->registry, "kiln_build_info", "Always 1; the labels give the version and the back end.")
      .Add({{"version", std::string(Version())}, {"backend", accelerator != nullptr ? "cuda" : "cpu"}})
      .Set(1);
  AddGauge(families_->registry, "process_start_time_seconds", "When the server started.", Env::System().NowMs() / 1e3);
  // A counter that first shows at 1 has no rate.
  for (const char* cause : {"invalid", "too_large", "unavailable"}) families_->refused.Add({{"cause", cause}});
  for (const char* protocol : {"events", "influx", "otlp", "remote_write"}) CountIngest(protocol, {});
}

Metrics::~Metrics() = default;

void Metrics::CountRequest(std::string_view route, int status) {
  families_->requests.Add({{"handler", std::string(route)}, {"code", std::to_string(status)}}).Increment();
}

void Metrics::CountQuery(const promql::QueryStats& stats) {
  families_->query_seconds.Observe(stats.seconds);
  for (const compute::ScanStats& scan : stats.scans) {
    families_->scan_seconds.Add({{"backend", std::string(scan.backend)}}).Increment(scan.seconds);
    for (size_t tier = 0; tier < compute::kTiers; ++tier) {
      if (scan.samples[tier] == 0) continue;
      families_->scanned.Add({{"backend", std::string(scan.backend)}, {"tier", std::string(compute::kTierNames[tier])}})
          .Increment(static_cast<double>(scan.samples[tier]));
    }
  }
}

void Metrics::CountIngest(std::string_view protocol, const ingest::Report& report) {
  const prometheus::Labels labels = {{"protocol", std::string(protocol)}};
  families_->events.Add(labels).Increment(static_cast<double>(report.events));
  families_->samples.Add(labels).Increment(static_cast<double>(report.samples));
  families_->rejected.Add(labels).Increment(static_cast<double>(report.rejected_events));
  families_->histograms.Add(labels).Increment(static_cast<double>(report.skipped_histograms));
  families_->exemplars.Add(labels).Increment(static_cast<double>(report.skipped_exemplars));
}

void Metrics::CountShed(uint64_t samples) { families_->shed.Increment(static_cast<double>(samples)); }

void Metrics::CountWrite(uint64_t body_bytes, double seconds) {
  families_->write_bytes.Increment(static_cast<double>(body_bytes));
  families_->write_seconds.Observe(seconds);
}

void Metrics::CountWriteStatus(int status) {
  if (status < 400) return;
  const char* const cause = status >= 500 ? "unavailable" : status == 413 ? "too_large" : "invalid";
  families_->refused.Add({{"cause", cause}}).Increment();
}

std::string Metrics::Text(const storage::Status& status, const WriteGate::Line& writes, Slots::Line queries) const {
  Registry now;
  Describe(status, now);
  DescribeGpus(accelerator_, now);
  DescribeDisk(status.directory, now);
  DescribeLimits(now);
  DescribeStages(now);
  DescribeProcess(now);
  AddGauge(now, "kiln_writes_working", "HTTP writes that are being decoded or stored.", writes.working);
  AddGauge(now, "kiln_writes_waiting", "HTTP writes that wait for their turn.", writes.waiting);
  AddGauge(now, "kiln_write_wait_seconds", "How long the first of them has waited.", writes.longest_wait_seconds);
  AddGauge(now, "kiln_queries_working", "Queries and look-ups that are running.", queries.held);
  AddGauge(now, "kiln_queries_waiting", "Queries and look-ups that wait for their turn.", queries.waiting);
  const prometheus::TextSerializer serializer;
  std::string text = serializer.Serialize(families_->registry.Collect()) + serializer.Serialize(now.Collect());
  for (const auto& included : included_) text += included();
  return text;
}

}  // namespace kiln::server

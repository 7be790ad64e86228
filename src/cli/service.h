#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/arguments.h"
#include "cli/monitoring.h"
#include "cli/periodic_writer.h"
#include "cli/streams.h"
#include "cluster/node/node.h"
#include "compute/accelerator.h"
#include "server/api.h"
#include "server/http_server.h"
#include "server/tls.h"
#include "storage/own_sink.h"
#include "storage/store.h"

namespace kiln::cli {

// A store or a cluster's node, with the HTTP API in front of it, as `serve` and `demo` run it.
class Service {
 public:
  // Reads ServingFlags, chooses the back end and listens, answering 503 for now. So a busy port is noticed before
  // anything on disk is touched.
  Service(const Arguments& arguments, server::ApiOptions api_options, const compute::GpuChoice& gpus = {});

  bool has_gpu() const { return options_.accelerator != nullptr; }
  std::string url() const { return scheme() + http_->address().ToString(); }

  // Opens the folder and replays its log.
  storage::Store& Open(const std::filesystem::path& directory);
  // The same for a folder that is removed at exit. Its blocks are spilled only if --cold asks for it.
  storage::Store& OpenScratch(const std::filesystem::path& directory);
  // In place of either, joins a cluster with the folder of --data. It fills in what `options` leave out.
  storage::Database& Join(cluster::NodeOptions options, const Interrupt& interrupt);
  // Scrapes and evaluates rules into the open store.
  Monitoring& Monitor(MonitoringFlags flags, Configuration configuration);
  // Reads Kafka or Pulsar into the open store. Before Ready.
  void Consume(Streams streams);
  // From now on, requests reach the store, and so do Kiln's own metrics and the doctor's series.
  void Ready();
  // Ends the requests, streams, scrapes and rules, and seals the head, so that the next start has no log to replay. A
  // node hands its partitions over instead.
  void Stop();

 private:
  std::string scheme() const { return tls_ ? "https://" : "http://"; }
  void Use(storage::Database& database);

  storage::Options options_;
  server::ApiOptions api_options_;
  const int64_t self_interval_ms_;
  const int64_t doctor_interval_ms_;
  std::unique_ptr<server::TlsCredentials> tls_;
  std::optional<storage::Store> store_;
  std::optional<cluster::Node> node_;
  storage::Database* database_ = nullptr;  // One of those two.
  std::optional<storage::OwnSink> own_sink_;
  std::optional<storage::OwnSink> unlimited_sink_;
  std::optional<storage::OwnSink> scrape_sink_;
  std::optional<server::Api> api_;
  std::optional<Monitoring> monitoring_;
  std::optional<stream::Consumer> consumer_;
  std::optional<PeriodicWriter> self_scraper_;
  std::optional<PeriodicWriter> doctor_;
  std::optional<server::HttpServer> http_;  // Last, so that it stops first.
};

}  // namespace kiln::cli

#include "bench/child_cluster.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>
#include <sched.h>

#include <thread>

#include "base/error.h"
#include "base/thread_pool.h"
#include "cluster/replica/shared_store.h"

namespace kiln::bench {
namespace {

// Children inherit the cores of the thread that starts them. With too few cores, the shares go round.
[[nodiscard]] auto KeepToShareOfCores(size_t share, size_t cores_per_share) {
  cpu_set_t all;
  KILN_CHECK(sched_getaffinity(0, sizeof(all), &all) == 0);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &all)) cores.push_back(core);
  }
  cpu_set_t some;
  CPU_ZERO(&some);
  for (size_t i = 0; i < cores_per_share; ++i) CPU_SET(cores[(share * cores_per_share + i) % cores.size()], &some);
  KILN_CHECK(sched_setaffinity(0, sizeof(some), &some) == 0);
  return absl::Cleanup([all] { sched_setaffinity(0, sizeof(all), &all); });
}

}  // namespace

ChildCluster::ChildCluster(const Options& options, size_t nodes, const History& history,
                           const std::vector<std::string>& flags)
    : threads_per_node_(std::max<size_t>(1, (options.threads != 0 ? options.threads : UsableCores()) / nodes)),
      broker_(cluster::kUsualClusterPartitions) {
  const cluster::KafkaCluster& kafka = broker_.cluster();
  const std::filesystem::path folder = directory_.path() / "shared";
  const std::shared_ptr<objects::ObjectStore> shared = objects::OpenObjectStore(Env::System(), folder.string());
  // A partition's day has fewer blocks than a large machine has cores.
  constexpr size_t kSeedsAtOnce = 2;
  ThreadPool(kSeedsAtOnce).ParallelFor(kafka.partitions, [&](size_t partition) {
    cluster::SeedPartition(
        history, static_cast<uint32_t>(partition), kafka.partitions, shared,
        {.directory = directory_.path() / fmt::format("seed-{}", partition), .threads = options.threads});
  });

  Options of_node = options;
  of_node.threads = threads_per_node_;
  for (size_t i = 0; i < nodes; ++i) {
    std::vector<std::string> all = flags;
    all.insert(all.end(), {"--cluster-kafka=" + kafka.brokers, "--cluster-store=" + folder.string(),
                           fmt::format("--node-id=n{}", i), "--cluster-session-timeout=3s"});
    for (const stream::KafkaSetting& setting : kafka.settings) {
      all.push_back(fmt::format("--cluster-kafka-setting={}={}", setting.name, setting.value));
    }
    const auto restore = KeepToShareOfCores(i, threads_per_node_);
    nodes_.push_back(ChildServer::NewKiln(of_node, options.device(), {}, all));
  }
  AwaitSettled();
}

void ChildCluster::AwaitSettled() {
  constexpr double kSettlingSeconds = 90;
  const Stopwatch waited;
  for (const auto& node : nodes_) {
    for (std::string status; status.find(R"("settled":true)") == std::string::npos;) {
      if (waited.Seconds() > kSettlingSeconds) {
        throw Error(ErrorKind::kUnavailable, fmt::format("the cluster does not settle: {}\n{}", status, node->Log()));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      status = RequireSuccess(node->client().Get("/api/v1/status/cluster"), "the cluster's status");
    }
  }
}

double ChildCluster::CpuSeconds() const {
  double seconds = 0;
  for (const auto& node : nodes_) seconds += node->CpuSeconds();
  return seconds;
}

uint64_t ChildCluster::OwnMetric(std::string_view name) {
  uint64_t total = 0;
  for (const auto& node : nodes_) total += node->OwnMetric(name);
  return total;
}

}  // namespace kiln::bench

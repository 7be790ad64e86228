#include "cli/common_flags.h"

#include <utility>

#include "base/time.h"
#include "server/socket.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kThreadsMax = 1024;

}  // namespace

Flag DeviceFlag(std::string default_value) {
  return {"device", "auto|cpu|cuda", "Where queries run; auto takes a GPU if there is one", std::move(default_value)};
}

Flag ThreadsFlag() { return {"threads", "N", "Threads for scans and bulk loads; by default one for each core"}; }

Flag PartitionsFlag() {
  return {"partitions", "N", "Partitions of a new data folder; more make smaller blocks and shorter seals",
          std::to_string(storage::Options().partitions)};
}

Flag LabelsFlag() { return {"labels", "A,B", "Columns and keys that are labels even where they hold numbers"}; }

Flag QueryMemoryFlag() {
  return {"query-memory", "SIZE", "The most memory for one query's matrices; by default a share of the back end's"};
}

std::vector<Flag> ServingFlags() {
  const storage::Options defaults;
  return {
      {"listen", "HOST:PORT", "The address to serve on; port 0 picks a free one", server::Address().ToString()},
      DeviceFlag("auto"),
      ThreadsFlag(),
      {"hot-age", "DURATION", "Blocks this close to the newest sample are copied to the GPU",
       FormatDuration(defaults.hot_age_ms)},
      {"warm-age", "DURATION", "Blocks this close to the newest sample are kept in RAM",
       FormatDuration(defaults.warm_age_ms)},
      {"hot-bytes", "SIZE", "The most GPU memory for blocks; by default 60% of it"},
      {"warm-bytes", "SIZE", "The most RAM for blocks; by default half of it"},
      PartitionsFlag(),
      QueryMemoryFlag(),
  };
}

compute::DeviceChoice DeviceOf(const Arguments& arguments) {
  const std::optional<std::string> device = arguments.Choice("device", {"auto", "cpu", "cuda"});
  if (device == "cpu") return compute::DeviceChoice::kCpu;
  return device == "cuda" ? compute::DeviceChoice::kCuda : compute::DeviceChoice::kAuto;
}

size_t ThreadsOf(const Arguments& arguments) { return arguments.Count("threads", 0, kThreadsMax).value_or(0); }

uint64_t QueryMemoryOf(const Arguments& arguments) { return arguments.Bytes("query-memory").value_or(0); }

storage::Options StoreOptionsOf(const Arguments& arguments) {
  storage::Options options;
  options.directory = arguments.Text("data").value_or("");
  options.threads = ThreadsOf(arguments);
  options.partitions = arguments.Count("partitions", 1, storage::kPartitionsMax).value_or(options.partitions);
  options.hot_age_ms = arguments.Duration("hot-age").value_or(options.hot_age_ms);
  options.warm_age_ms = arguments.Duration("warm-age").value_or(options.warm_age_ms);
  options.hot_bytes = arguments.Bytes("hot-bytes");
  options.warm_bytes = arguments.Bytes("warm-bytes");
  return options;
}

}  // namespace kiln::cli

#include "cli/common_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/access_flags.h"
#include "cli/doctor_flags.h"
#include "cli/limit_flags.h"
#include "cli/live_rules.h"
#include "net/url.h"
#include "objects/object_store.h"
#include "server/socket.h"
#include "tuning/tuner.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kThreadsMax = 1024;
constexpr std::string_view kExperimentalFunctions = "promql-experimental-functions";

// A bare number is refused: others take it for days or months, and as seconds it would delete nearly everything.
std::optional<int64_t> RetentionOf(const Arguments& arguments) {
  const std::optional<std::string> text = arguments.Text("retention");
  if (!text) return std::nullopt;
  const std::optional<int64_t> retention_ms = ParseDuration(*text);
  if (retention_ms.value_or(0) == 0) arguments.Reject("retention", "a duration above zero with its unit, such as 90d");
  return retention_ms;
}

// A bad value is not repeated, as it may hold a secret.
std::string ColdOf(const Arguments& arguments) {
  const std::optional<std::string> text = arguments.Text("cold");
  try {
    return text ? objects::CanonicalLocation(*text) : "";
  } catch (const Error& error) {
    throw UsageError(fmt::format("--cold: {}", error.what()));
  }
}

// --stream-batch-bytes pins its knob too.
tuning::Pins PinsOf(const Arguments& arguments) {
  tuning::Pins pins;
  try {
    pins = tuning::ParsePins(arguments.List("pin-tuning"));
  } catch (const Error& error) {
    throw UsageError(fmt::format("--pin-tuning: {}", error.what()));
  }
  if (const std::optional<uint64_t> bytes = arguments.Bytes("stream-batch-bytes")) {
    const tuning::Bounds bounds = tuning::FactsOf(tuning::Knob::kStreamBatchBytes).pinned;
    if (*bytes < bounds.min || *bytes > bounds.max) {
      arguments.Reject("stream-batch-bytes", fmt::format("a size above zero, up to {}MiB", bounds.max >> 20));
    }
    pins[static_cast<size_t>(tuning::Knob::kStreamBatchBytes)] = bytes;
  }
  return pins;
}

}  // namespace

Flag DeviceFlag(std::string default_value) {
  return {"device", "auto|cpu|cuda", "Where queries run; auto takes a GPU if there is one", std::move(default_value)};
}

Flag ThreadsFlag() { return {"threads", "N", "Threads for scans and bulk loads; by default one for each core"}; }

Flag PartitionsFlag() {
  return {"partitions", "N", "Partitions of a new data folder; more make smaller blocks and shorter seals",
          std::to_string(storage::Options().partitions)};
}

Flag ReadUrlFlag() { return {"url", "URL", "A running server, such as http://127.0.0.1:9490", "", {"data", "file"}}; }

Flag ReadFolderFlag() {
  return {"data", "DIR", "A data folder that no server has open; it is only read", "", {"file"}};
}

Flag ReadFileFlag() { return {"file", "FILE", "A file, as `kiln import` takes it"}; }

Flag MovedColdFlag() {
  return {"cold", "DIR|URL", "Where the cold files of --data lie, if not where it last had them"};
}

std::vector<Flag> QueryFlags() {
  const server::ApiOptions defaults;
  std::vector<Flag> flags = {
      {"query.lookback-delta", "DURATION", "How far an instant selector looks back for a sample",
       FormatDuration(defaults.lookback_ms)},
      {.name = "enable-feature",
       .value_name = "A,B",
       .help = fmt::format("Turns on {}", kExperimentalFunctions),
       .is_list = true},
  };
  std::ranges::move(QueryLimitFlags(), std::back_inserter(flags));
  return flags;
}

std::vector<Flag> ServingFlags() {
  const storage::Options defaults;
  std::vector<Flag> flags = {
      {"listen", "HOST:PORT", "The address to serve on; port 0 picks a free one", server::Address().ToString()},
      DeviceFlag("auto"),
      ThreadsFlag(),
      {"hot-age", "DURATION", "Blocks this close to the newest sample are copied to the GPU",
       FormatDuration(defaults.hot_age_ms)},
      {"warm-age", "DURATION", "Blocks this close to the newest sample are kept in RAM; older ones become Parquet",
       FormatDuration(defaults.warm_age_ms)},
      {"hot-bytes", "SIZE", "The most GPU memory for blocks; by default 60% of it"},
      {"warm-bytes", "SIZE", "The most RAM for blocks and the cold tier's cache; by default half of it"},
      {"cold", "DIR|URL",
       "A folder or s3://bucket/prefix for the Parquet files; by default as before, and at first DATA/cold"},
      {"retention", "DURATION", "Samples this much older than the newest are deleted; by default all are kept"},
      {std::string(kLiveWindowsFlag), "FILE", "A YAML list of rules that aggregate events as they arrive"},
      PartitionsFlag(),
      {.name = "pin-tuning",
       .value_name = "all|KNOB[=N],...",
       .help = "Holds knobs that Kiln would tune itself; /api/v1/status/tuning lists them",
       .is_list = true},
      {"self-metrics-interval", "DURATION", "How often to store Kiln's own /metrics, with job=\"kiln\"; 0 for never",
       "10s"},
      {"doctor-interval", "DURATION", "How often to store the doctor's findings as series; 0 for never", "1m"},
      {.name = "shed",
       .value_name = "REGEX,...",
       .help = "Metrics to leave out of writes under load, before any is refused; the least important first",
       .is_list = true},
  };
  std::ranges::move(QueryFlags(), std::back_inserter(flags));
  std::ranges::move(AccessFlags(), std::back_inserter(flags));
  std::ranges::move(ServerLimitFlags(), std::back_inserter(flags));
  std::ranges::move(DoctorSettingsFlags(), std::back_inserter(flags));
  return flags;
}

compute::DeviceChoice DeviceOf(const Arguments& arguments) {
  const std::optional<std::string> device = arguments.Choice("device", {"auto", "cpu", "cuda"});
  if (device == "cpu") return compute::DeviceChoice::kCpu;
  return device == "cuda" ? compute::DeviceChoice::kCuda : compute::DeviceChoice::kAuto;
}

size_t ThreadsOf(const Arguments& arguments) { return arguments.Count("threads", 0, kThreadsMax).value_or(0); }

server::ApiOptions ApiOptionsOf(const Arguments& arguments) {
  server::ApiOptions options;
  options.tuner = std::make_shared<tuning::Tuner>(PinsOf(arguments));
  options.lookback_ms = arguments.PositiveDuration("query.lookback-delta").value_or(options.lookback_ms);
  options.retention_ms = RetentionOf(arguments);
  options.threads = ThreadsOf(arguments);
  for (const std::string& pattern : arguments.List("shed")) {
    try {
      options.writes.shed.emplace_back(std::string(kMetricNameLabel), MatchOp::kRegex, pattern);
    } catch (const Error& error) {
      throw UsageError(fmt::format("--shed: {}", error.what()));
    }
  }
  for (const std::string& feature : arguments.List("enable-feature")) {
    if (feature == kExperimentalFunctions) {
      options.features.experimental_functions = true;
    } else {
      LogWarning(
          fmt::format("--enable-feature: '{}' has no effect; Kiln has only {}", feature, kExperimentalFunctions));
    }
  }
  for (const auto& [name, value] : arguments.flags) options.flags.emplace(name, value);
  for (const char* flag : {"scrape", "alertmanager", "web.external-url"}) {
    std::vector<std::string> urls = arguments.List(flag);
    for (std::string& url : urls) url = net::HidePassword(url);
    if (!urls.empty()) options.flags[flag] = fmt::to_string(fmt::join(urls, ","));
  }
  for (const char* flag : {"kafka-setting", "cluster-kafka-setting"}) {
    if (options.flags.contains(flag)) options.flags[flag] = "xxxxx";
  }
  return options;
}

storage::Options StoreOptionsOf(const Arguments& arguments) {
  storage::Options options;
  options.directory = arguments.Text("data").value_or("");
  options.serves_clients = arguments.Text(FactsOf(Limit::kActiveSeries).flag).has_value();
  options.threads = ThreadsOf(arguments);
  options.partitions = arguments.Count("partitions", 1, storage::kPartitionsMax).value_or(options.partitions);
  options.hot_age_ms = arguments.Duration("hot-age").value_or(options.hot_age_ms);
  options.warm_age_ms = arguments.Duration("warm-age").value_or(options.warm_age_ms);
  options.hot_bytes = arguments.Bytes("hot-bytes");
  options.warm_bytes = arguments.Bytes("warm-bytes");
  options.retention_ms = RetentionOf(arguments);
  options.cold = ColdOf(arguments);
  return options;
}

}  // namespace kiln::cli

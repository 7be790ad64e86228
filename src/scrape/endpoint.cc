#include "scrape/endpoint.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "ingest/text.h"
#include "model/labels.h"
#include "net/url.h"

namespace kiln::scrape {
namespace {

using config::LabelSet;
using config::ScrapeProtocol;
using config::ValueOf;

constexpr std::string_view kPathLabel = "__metrics_path__";
constexpr std::string_view kIntervalLabel = "__scrape_interval__";
constexpr std::string_view kTimeoutLabel = "__scrape_timeout__";
constexpr std::string_view kParameterPrefix = "__param_";

constexpr int64_t kLatenessMsMax = 100;

int64_t DurationOf(const LabelSet& labels, std::string_view name) {
  const std::optional<int64_t> duration_ms = ParseDuration(ValueOf(labels, name));
  if (duration_ms.value_or(0) > 0) return *duration_ms;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} is {}, not a duration above 0", name, ingest::Excerpt(ValueOf(labels, name))));
}

// A label sets the first value of its parameter.
std::string UrlOf(const LabelSet& labels, net::Fields parameters) {
  const std::string_view address = ValueOf(labels, config::kAddressLabel);
  if (address.empty()) throw Error(ErrorKind::kBadInput, "it has no address");
  if (address.find_first_of("/?#") != std::string_view::npos) {
    throw Error(ErrorKind::kBadInput, fmt::format("{} is not HOST:PORT", ingest::Excerpt(net::HidePassword(address))));
  }
  for (const auto& [label, value] : labels) {
    if (!label.starts_with(kParameterPrefix)) continue;
    const std::string name = label.substr(kParameterPrefix.size());
    auto first = std::ranges::lower_bound(parameters, name, {}, &net::Fields::value_type::first);
    if (first == parameters.end() || first->first != name) first = parameters.emplace(first, name, "");
    first->second = value;
  }
  const std::string_view path = ValueOf(labels, kPathLabel);
  return fmt::format("{}://{}{}{}{}{}", ValueOf(labels, config::kSchemeLabel), address,
                     path.empty() || path.starts_with('/') ? "" : "/", net::EncodePath(path),
                     parameters.empty() ? "" : "?", net::EncodeForm(parameters));
}

std::string AcceptHeader(const config::ScrapeSettings& settings) {
  std::string accept;
  int tenths = 6;
  for (const ScrapeProtocol protocol : settings.protocols) {
    const bool is_text = protocol == ScrapeProtocol::kText004 || protocol == ScrapeProtocol::kText100;
    const std::string_view name = config::NameOf(protocol);
    const std::string_view version = name.substr(name.find_first_of("01"));
    accept += fmt::format("{};version={}{};q=0.{},", is_text ? "text/plain" : "application/openmetrics-text", version,
                          version == "1.0.0" ? ";escaping=" + settings.escaping : "", tenths--);
  }
  return accept + fmt::format("*/*;q=0.{}", tenths);
}

}  // namespace

LabelSet DiscoveredLabels(const config::ScrapeConfig& job, LabelSet found) {
  const auto is_empty = [](const auto& label) { return label.second.empty(); };
  std::erase_if(found, is_empty);
  found.emplace("job", job.job_name);
  found.emplace(config::kSchemeLabel, job.scheme);
  found.emplace(kPathLabel, job.metrics_path);
  found.emplace(kIntervalLabel, FormatDuration(job.settings.interval_ms));
  found.emplace(kTimeoutLabel, FormatDuration(job.settings.timeout_ms));
  for (const auto& [name, value] : job.params) found.emplace(std::string(kParameterPrefix) + name, value);
  std::erase_if(found, is_empty);
  return found;
}

std::optional<Endpoint> EndpointOf(const config::ScrapeConfig& job, LabelSet discovered) {
  if (!config::Relabel(job.relabel_configs, discovered)) return std::nullopt;
  Endpoint endpoint{.url = UrlOf(discovered, job.params),
                    .interval_ms = DurationOf(discovered, kIntervalLabel),
                    .timeout_ms = DurationOf(discovered, kTimeoutLabel)};
  if (endpoint.timeout_ms > endpoint.interval_ms) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("its timeout of {} is longer than its interval of {}", FormatDuration(endpoint.timeout_ms),
                            FormatDuration(endpoint.interval_ms)));
  }
  discovered.emplace("instance", ValueOf(discovered, config::kAddressLabel));
  for (const auto& label : discovered) {
    if (!ingest::IsUtf8(label.first) || !ingest::IsUtf8(label.second)) {
      throw Error(ErrorKind::kBadInput, fmt::format("label {} is not valid UTF-8", ingest::Excerpt(label.first)));
    }
    if (label.first.starts_with("__meta_")) continue;
    (label.first.starts_with("__") ? endpoint.hidden_labels : endpoint.labels).insert(label);
  }
  return endpoint;
}

net::Request RequestFor(const config::ScrapeConfig& job, const Endpoint& endpoint) {
  const uint64_t limit = job.settings.limits.body_bytes;
  net::Request request{
      .url = endpoint.url,
      .headers = {{"Accept", AcceptHeader(job.settings)},
                  {"X-Prometheus-Scrape-Timeout-Seconds", fmt::to_string(endpoint.timeout_ms / 1000.0)}},
      .timeout_ms = endpoint.timeout_ms,
      .reply_bytes_max = limit != 0 ? limit : kBodyBytesDefault,
      .accept_gzip = job.enable_compression};
  if (!job.enable_compression) request.headers.emplace_back("Accept-Encoding", "identity");
  return request;
}

ingest::ExpositionFormat FormatOf(const config::ScrapeConfig& job, std::string_view content_type) {
  const std::string_view type = absl::StripAsciiWhitespace(content_type.substr(0, content_type.find(';')));
  if (absl::EqualsIgnoreCase(type, "text/plain")) return ingest::ExpositionFormat::kText;
  if (absl::EqualsIgnoreCase(type, "application/openmetrics-text")) return ingest::ExpositionFormat::kOpenMetrics;
  const ScrapeProtocol fallback = job.fallback_protocol.value_or(ScrapeProtocol::kText004);
  if (absl::EqualsIgnoreCase(type, "application/vnd.google.protobuf") || fallback == ScrapeProtocol::kProtobuf) {
    throw Error(ErrorKind::kBadInput, "the answer is in protobuf, and Kiln reads only the text formats");
  }
  const bool is_text = fallback == ScrapeProtocol::kText004 || fallback == ScrapeProtocol::kText100;
  return is_text ? ingest::ExpositionFormat::kText : ingest::ExpositionFormat::kOpenMetrics;
}

Schedule::Schedule(const Endpoint& endpoint) : interval_ms_(endpoint.interval_ms) {
  std::string identity = endpoint.url;
  for (const auto& [name, value] : endpoint.labels) identity.append(name).append(value);
  offset_ms_ = PartitionOf(identity, static_cast<uint32_t>(std::min<int64_t>(interval_ms_, UINT32_MAX)));
}

int64_t Schedule::TimestampAt(int64_t now_ms) const {
  const int64_t lateness_ms = Lateness(now_ms);
  return lateness_ms <= std::min(interval_ms_ / 2, kLatenessMsMax) ? now_ms - lateness_ms : now_ms;
}

}  // namespace kiln::scrape

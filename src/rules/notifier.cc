#include "rules/notifier.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "net/url.h"
#include "promql/text.h"
#include "scrape/labels_json.h"

namespace kiln::rules {
namespace {

using scrape::LabelsJson;

constexpr std::string_view kPathLabel = "__alerts_path__";
constexpr std::string_view kAlertsPath = "/api/v2/alerts";
constexpr uint64_t kReplyBytesMax = 1 << 20;

std::string UrlOf(const LabelSet& target) {
  const std::string_view path = absl::StripPrefix(config::ValueOf(target, kPathLabel), "/");
  return fmt::format("{}://{}/{}", config::ValueOf(target, config::kSchemeLabel),
                     config::ValueOf(target, config::kAddressLabel), net::EncodePath(path));
}

bool IsReachable(const LabelSet& target) {
  const std::optional<net::Url> url = net::Url::Parse(UrlOf(target));
  return url && url->IsHttp() &&
         config::ValueOf(target, config::kAddressLabel).find_first_of("/?#") == std::string::npos;
}

Sender::Item ItemOf(const Notification& notification, const LabelSet& labels) {
  const std::string start =
      fmt::format(R"({{"labels":{},"startsAt":"{}")", LabelsJson(labels), FormatRfc3339(notification.starts_at_ms));
  return {start + (notification.resolved ? " resolved" : ""),
          fmt::format(R"({},"endsAt":"{}","annotations":{},"generatorURL":{}}})", start,
                      FormatRfc3339(notification.ends_at_ms), LabelsJson(notification.annotations),
                      promql::Quoted(notification.generator_url))};
}

std::string UrlJson(std::string_view url) {
  return fmt::format(R"({{"url":{}}})", promql::Quoted(net::HidePassword(url)));
}

}  // namespace

Notifier::Notifier(std::string user_agent, const SenderOptions& options)
    : user_agent_(std::move(user_agent)), options_(options) {}

Notifier::~Notifier() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(options_.drain_ms);
  for (const Set& set : sets_) {
    for (const auto& sender : set.senders) sender->BeginDrain();
  }
  for (const Set& set : sets_) {
    for (const auto& sender : set.senders) sender->AwaitDrain(deadline);
  }
}

void Notifier::Apply(const config::Config& config) {
  const std::lock_guard lock(mutex_);
  external_labels_ = config.global.external_labels;
  relabel_rules_ = config.alert_relabel_configs;
  std::vector<Set> earlier = std::exchange(sets_, {});
  SpareSenders spare;
  for (Set& set : earlier) {
    for (auto& sender : set.senders) spare.emplace(sender->url(), std::move(sender));
  }
  for (const config::AlertmanagerConfig& alertmanager : config.alertmanagers) {
    // A new one would know no targets until its URLs have answered.
    const auto same =
        std::ranges::find_if(earlier, [&](const Set& set) { return set.config.discovery == alertmanager.discovery; });
    Set& set = sets_.emplace_back(Set{.config = alertmanager});
    set.discovery =
        same != earlier.end() ? same->discovery : std::make_shared<scrape::Discovery>(loop_, alertmanager.discovery);
    set.targets = set.discovery->Targets().targets;
    Connect(set, spare);
  }
}

void Notifier::Connect(Set& set, SpareSenders& spare) {
  const config::AlertmanagerConfig& config = set.config;
  const net::Request request = {.options = std::make_shared<const net::HttpOptions>(config.http),
                                .headers = {{"Content-Type", "application/json"}, {"User-Agent", user_agent_}},
                                .timeout_ms = config.timeout_ms,
                                .reply_bytes_max = kReplyBytesMax};
  const std::string path = std::string(absl::StripSuffix(config.path_prefix, "/")).append(kAlertsPath);
  set.senders.clear();
  set.dropped_urls.clear();
  std::set<std::string> urls;
  for (LabelSet target : set.targets) {
    target.emplace(config::kSchemeLabel, config.scheme);
    target.emplace(kPathLabel, path.starts_with('/') ? path : '/' + path);
    const std::string discovered_url = UrlOf(target);
    const bool kept = config::Relabel(config.relabel_configs, target);
    const std::string url = UrlOf(target);
    if (!kept || !IsReachable(target)) {
      if (kept)
        LogError(promql::Quoted(net::HidePassword(url)) + " is not an Alertmanager's URL; a target is HOST:PORT");
      set.dropped_urls.push_back(discovered_url);
    } else if (urls.insert(url).second) {
      const auto found = spare.lower_bound(url);
      set.senders.push_back(found != spare.end() && found->first == url
                                ? std::move(spare.extract(found).mapped())
                                : std::make_unique<Sender>(loop_, url, options_, dropped_));
      set.senders.back()->SetRequest(request);
    }
  }
}

void Notifier::FollowDiscovery() {
  for (Set& set : sets_) {
    std::vector<LabelSet> targets = set.discovery->Targets().targets;
    if (targets == set.targets) continue;
    set.targets = std::move(targets);
    SpareSenders spare;
    for (auto& sender : set.senders) spare.emplace(sender->url(), std::move(sender));
    Connect(set, spare);
  }
}

void Notifier::Send(std::span<const Notification> notifications) {
  const std::lock_guard lock(mutex_);
  FollowDiscovery();
  if (!sets_.empty() && std::ranges::all_of(sets_, [](const Set& set) { return set.senders.empty(); })) {
    dropped_ += notifications.size();
    LogWarning(fmt::format("dropped {} alerts: no Alertmanager has been discovered", notifications.size()));
    return;
  }
  for (const Set& set : sets_) {
    std::vector<Sender::Item> items;
    for (const Notification& notification : notifications) {
      LabelSet labels = notification.labels;
      labels.insert(external_labels_.begin(), external_labels_.end());
      if (config::Relabel(relabel_rules_, labels) && config::Relabel(set.config.alert_relabel_configs, labels)) {
        items.push_back(ItemOf(notification, labels));
      }
    }
    for (const auto& sender : set.senders) sender->Add(items);
  }
}

std::string Notifier::AlertmanagersJson() {
  const std::lock_guard lock(mutex_);
  FollowDiscovery();
  std::vector<std::string> active;
  std::vector<std::string> dropped;
  for (const Set& set : sets_) {
    for (const auto& sender : set.senders) active.push_back(UrlJson(sender->url()));
    for (const std::string& url : set.dropped_urls) dropped.push_back(UrlJson(url));
  }
  return fmt::format(R"({{"activeAlertmanagers":[{}],"droppedAlertmanagers":[{}]}})", fmt::join(active, ","),
                     fmt::join(dropped, ","));
}

Notifier::Counts Notifier::counts() {
  const std::lock_guard lock(mutex_);
  FollowDiscovery();
  Counts counts = {.dropped = dropped_};
  for (const Set& set : sets_) {
    for (const auto& sender : set.senders) {
      const Sender::Counts own = sender->counts();
      Sender::Counts& sum = counts.by_url[net::HidePassword(sender->url())];
      sum = {sum.sent + own.sent, sum.errors + own.errors, sum.queued + own.queued};
    }
  }
  return counts;
}

config::AlertmanagerConfig AlertmanagerOfUrl(std::string_view text) {
  const std::string full = (text.find("://") == std::string_view::npos ? "http://" : "") + std::string(text);
  const std::optional<net::Url> url = net::Url::Parse(full);
  if (!url || !url->IsHttp() || !url->query.empty()) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("'{}' is not a URL such as http://127.0.0.1:9093", net::HidePassword(full)));
  }
  config::AlertmanagerConfig config = {.scheme = url->scheme,
                                       .path_prefix = net::DecodePath(absl::StripSuffix(url->path, kAlertsPath))};
  if (!url->user.empty() || !url->password.empty()) config.http.basic_auth = {{url->user}, {url->password}};
  config.discovery.static_groups = {{.targets = {url->Authority()}}};
  return config;
}

}  // namespace kiln::rules

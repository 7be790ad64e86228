#include "rules/notifier.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <atomic>
#include <future>
#include <mutex>

#include "harness.h"
#include "rules/testing.h"
#include "server/http_server.h"

namespace kiln::rules {
namespace {

using testing::HasSubstr;
using testing::Not;

// Stands in for an Alertmanager that misbehaves on demand.
class Receiver {
 public:
  std::string address() const { return server_.address().ToString(); }
  std::vector<server::Request> accepted() const {
    const std::lock_guard lock(mutex_);
    return accepted_;
  }
  // Of the alerts that it accepted, in order.
  std::string Names() const {
    std::string names;
    for (const server::Request& request : accepted()) {
      std::string_view rest = request.body;
      for (std::string name; RE2::FindAndConsume(&rest, R"re("alertname":"(\w+)")re", &name);) names += name;
    }
    return names;
  }

  std::atomic<int> status = 200;
  std::atomic<int> requests = 0;

 private:
  server::Response Handle(const server::Request& request) {
    const std::lock_guard lock(mutex_);
    const int answer = status;
    if (answer == 200) accepted_.push_back(request);
    ++requests;
    return {answer};
  }

  mutable std::mutex mutex_;
  std::vector<server::Request> accepted_;
  server::HttpServer server_{{.port = 0}, [this](const server::Request& request) { return Handle(request); }};
};

// One for each letter.
std::vector<Notification> Firing(std::string_view names) {
  std::vector<Notification> notifications;
  for (const char name : names) notifications.push_back({.labels = {{"alertname", {name}}}});
  return notifications;
}

class NotifierTest : public testing::Test {
 protected:
  void Configure(const std::string& yaml) {
    notifier->Apply(config::LoadConfig(end_to_end::WriteFile(directory.path() / "prometheus.yml", yaml)));
  }
  void SendTo(const std::string& targets) {
    Configure("alerting: {alertmanagers: [{static_configs: [{targets: [" + targets + "]}]}]}");
  }

  TemporaryDirectory directory;
  Receiver one;
  Receiver two;
  SenderOptions options = {.queued_alerts_max = 5, .batch_alerts_max = 2, .backoff_ms_min = 5, .backoff_ms_max = 20};
  std::optional<Notifier> notifier{std::in_place, "kiln", options};
};

TEST_F(NotifierTest, AddsExternalLabelsAndThenRelabels) {
  Configure(fmt::format(R"(
global: {{external_labels: {{dc: eu, team: none}}}}
alerting:
  alert_relabel_configs:
  - {{source_labels: [alertname], regex: B, action: drop}}
  alertmanagers:
  - path_prefix: am/
    basic_auth: {{username: u, password: p}}
    static_configs: [{{targets: ['{0}', '{0}', '{1}']}}]
    relabel_configs: [{{source_labels: [__address__], regex: '{1}', action: drop}}]
    alert_relabel_configs: [{{source_labels: [dc], target_label: region}}]
)",
                        one.address(), two.address()));
  std::vector<Notification> notifications = Firing("B");
  notifications.push_back({{{"alertname", "A"}, {"team", "\"x\"\n"}}, {{"text", "é"}}, 1500, 2000, false, "http://k/"});
  notifier->Send(notifications);
  ASSERT_TRUE(Eventually([&] { return one.requests > 0; }));
  const server::Request request = one.accepted().at(0);
  EXPECT_EQ(request.path, "/am/api/v2/alerts");
  EXPECT_EQ(request.Header("content-type"), "application/json");
  EXPECT_EQ(request.Header("authorization"), "Basic dTpw");
  EXPECT_EQ(request.body, R"([{"labels":{"alertname":"A","dc":"eu","region":"eu","team":"\"x\"\n"},)"
                          R"("startsAt":"1970-01-01T00:00:01.500Z","endsAt":"1970-01-01T00:00:02Z",)"
                          R"("annotations":{"text":"é"},"generatorURL":"http://k/"}])");
  EXPECT_EQ(notifier->AlertmanagersJson(),
            fmt::format(R"({{"activeAlertmanagers":[{{"url":"http://{}/am/api/v2/alerts"}}],)"
                        R"("droppedAlertmanagers":[{{"url":"http://{}/am/api/v2/alerts"}}]}})",
                        one.address(), two.address()));
}

TEST_F(NotifierTest, OneThatIsDownKeepsItsNewestAlertsAndHoldsUpNoOther) {
  one.status = 503;
  const std::string targets = fmt::format("'{}', '{}'", one.address(), two.address());
  SendTo(targets);
  notifier->Send(Firing("ABCD"));
  ASSERT_TRUE(Eventually([&] { return two.Names() == "ABCD"; }));
  notifier->Send(Firing("BEF"));
  ASSERT_TRUE(Eventually([&] { return two.Names() == "ABCDBEF"; }));
  SendTo(targets);
  const int requests = one.requests;
  ASSERT_TRUE(Eventually([&] { return one.requests > requests + 2; }));
  one.status = 200;
  EXPECT_TRUE(Eventually([&] { return one.Names().ends_with('F'); }));
  EXPECT_EQ(one.Names(), "CDBEF");
  EXPECT_EQ(one.accepted().size(), 3);
  EXPECT_GE(notifier->counts().dropped, 1);
  EXPECT_GT(notifier->counts().by_url.at("http://" + one.address() + "/api/v2/alerts").errors, 0);
}

TEST_F(NotifierTest, WhatIsRefusedIsDroppedAndCounted) {
  one.status = 400;
  SendTo(fmt::format("'{}'", one.address()));
  notifier->Send(Firing("AB"));
  ASSERT_TRUE(Eventually([&] { return notifier->counts().dropped == 2; }));
  one.status = 200;
  notifier->Send(Firing("C"));
  EXPECT_TRUE(Eventually([&] { return one.Names() == "C"; }));
  EXPECT_EQ(one.requests, 2);
}

TEST_F(NotifierTest, FollowsDiscovery) {
  const std::filesystem::path file = directory.path() / "targets.json";
  end_to_end::WriteFile(file, "[]");
  Configure("alerting: {alertmanagers: [{file_sd_configs: [{files: [targets.json], refresh_interval: 100ms}]}]}");
  notifier->Send(Firing("A"));
  EXPECT_EQ(notifier->counts().dropped, 1);
  end_to_end::WriteFile(file, fmt::format(R"([{{"targets": ["{}"]}}])", one.address()));
  ASSERT_TRUE(Eventually([&] { return !notifier->counts().by_url.empty(); }));
  notifier->Send(Firing("B"));
  EXPECT_TRUE(Eventually([&] { return one.Names() == "B"; }));
}

TEST_F(NotifierTest, ShutdownCutsTheBackoffShortAndDelivers) {
  notifier.emplace("kiln", SenderOptions{.backoff_ms_min = kHourMs, .backoff_ms_max = kHourMs, .drain_ms = kHourMs});
  one.status = two.status = 503;
  SendTo(fmt::format("'{}', '{}'", one.address(), two.address()));
  notifier->Send(Firing("AB"));
  ASSERT_TRUE(Eventually([&] { return one.requests > 0; }));
  one.status = 200;
  notifier.reset();
  EXPECT_EQ(one.Names(), "AB");
}

TEST_F(NotifierTest, ShutdownGivesUpOnOneThatHangs) {
  std::promise<void> release;
  std::atomic<int> requests = 0;
  const server::HttpServer hanging({.port = 0}, [&, released = release.get_future().share()](const server::Request&) {
    ++requests;
    released.wait();
    return server::Response();
  });
  notifier.emplace("kiln", SenderOptions{.drain_ms = 50});
  config::Config config = {.alertmanagers = {AlertmanagerOfUrl(hanging.address().ToString())}};
  config.alertmanagers[0].timeout_ms = kHourMs;
  notifier->Apply(config);
  notifier->Send(Firing("A"));
  EXPECT_TRUE(Eventually([&] { return requests > 0; }));
  notifier.reset();
  release.set_value();
}

TEST_F(NotifierTest, AUrlMayHaveAPasswordWhichIsNeverShown) {
  notifier->Apply({.alertmanagers = {AlertmanagerOfUrl("http://u:secret@" + one.address() + "/am/api/v2/alerts")}});
  notifier->Send(Firing("A"));
  ASSERT_TRUE(Eventually([&] { return one.requests > 0; }));
  EXPECT_EQ(one.accepted()[0].path, "/am/api/v2/alerts");
  EXPECT_EQ(one.accepted()[0].Header("authorization"), "Basic dTpzZWNyZXQ=");
  EXPECT_THAT(notifier->AlertmanagersJson(), Not(HasSubstr("secret")));
  EXPECT_THAT(ErrorOf([] { AlertmanagerOfUrl("ftp://u:secret@127.0.0.1"); }),
              testing::AllOf(HasSubstr("is not a URL"), Not(HasSubstr("secret"))));
}

}  // namespace
}  // namespace kiln::rules

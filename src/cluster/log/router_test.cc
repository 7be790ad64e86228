#include "cluster/log/router.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <random>

#include "base/expect_error.h"
#include "base/faulty_env.h"
#include "base/limits.h"
#include "cluster/log/memory_log.h"
#include "cluster/log/record.h"
#include "cluster/partitioning.h"
#include "model/labels.h"
#include "model/partial_write.h"
#include "storage/store.h"
#include "storage/test_setting.h"

namespace kiln::cluster {
namespace {

using testing::Each;
using testing::HasSubstr;

constexpr int64_t kRouterNowMs = 1'700'006'400'000;

struct PlainEvent {
  std::string gpu;
  int64_t time_ms = kRouterNowMs;
  std::vector<std::pair<std::string, double>> fields;
};
using PlainEvents = std::vector<PlainEvent>;

// Each name is listed again wherever it is used.
void AddPlainEvents(Batch& batch, const PlainEvents& events) {
  for (const PlainEvent& event : events) {
    for (const auto& [metric, value] : event.fields) batch.AddField(batch.metrics.Add(metric), value);
    std::array labels = {Label{"gpu", event.gpu}, Label{"job", event.gpu.size() % 2 == 0 ? "even" : "odd"}};
    std::string key;
    AppendLabelKey(labels, key);
    batch.EndEvent(batch.label_keys.Add(key), event.time_ms);
  }
}

Batch BatchOfPlain(const PlainEvents& events) {
  Batch batch;
  AddPlainEvents(batch, events);
  return batch;
}

// By series and time.
using StoredValues = std::map<std::pair<std::string, int64_t>, double>;

// Only bins may lie in two stores.
void MergeStored(storage::Store& store, StoredValues& values) {
  const compute::Selection all = {{Matcher("__name__", MatchOp::kRegex, ".+")}};
  const std::unique_ptr<compute::Snapshot> snapshot = store.Open({&all, 1}, {});
  const LabelRows rows(snapshot->Labels(0));
  std::vector<Label> labels;
  Samples samples;
  for (uint32_t row = 0; row < snapshot->Labels(0).rows(); ++row) {
    rows.Get(row, labels);
    const std::string series = FormatSeries(labels);
    snapshot->ReadSamples(0, row, samples);
    for (size_t i = 0; i < samples.size(); ++i) {
      const double value = samples.values[i];
      const auto [known, is_new] = values.try_emplace({series, samples.times_ms[i]}, value);
      if (is_new) continue;
      EXPECT_THAT(series, testing::StartsWith("w_"));
      known->second = series.starts_with("w_min")   ? std::min(known->second, value)
                      : series.starts_with("w_max") ? std::max(known->second, value)
                                                    : known->second + value;
    }
  }
}

// A router with a store for each partition, and beside it a single store that is given the same.
class RoutedStores {
 public:
  RoutedStores(uint32_t partitions, size_t message_bytes_max)
      : log({.partitions = partitions, .message_bytes_max = message_bytes_max}) {
    for (uint32_t partition = 0; partition < partitions; ++partition) {
      owners_.emplace_back(OptionsFor(fmt::format("/{}", partition), /*serves_clients=*/false));
      readers_.push_back(log.Read(partition, 0));
    }
  }

  void ExpectSameContents() {
    StoredValues found;
    uint64_t own_samples = 0;
    for (uint32_t partition = 0; partition < owners_.size(); ++partition) {
      CatchUp(partition);
      MergeStored(owners_[partition], found);
      own_samples += owners_[partition].status().own.samples;
    }
    StoredValues expected;
    MergeStored(single, expected);
    EXPECT_EQ(found, expected);
    EXPECT_EQ(own_samples, single.status().own.samples);
  }

  FaultyEnv env;
  MemoryLog log;
  Router router{log, /*serves_clients=*/true, env};
  storage::Store single{OptionsFor("/single", /*serves_clients=*/true)};

 private:
  storage::Options OptionsFor(const std::string& directory, bool serves_clients) {
    env.SetNowMs(kRouterNowMs);
    const storage::LiveRule rule = {"w", {Matcher("__name__", MatchOp::kRegex, "m.*")}, {"job"}, kMinuteMs, kHourMs};
    return {.directory = directory,
            .env = &env,
            .threads = 1,
            .partitions = 1,
            .serves_clients = serves_clients,
            .live_rules = {{rule}},
            .works_in_background = false};
  }

  void CatchUp(uint32_t partition) {
    storage::Store& store = owners_[partition];
    for (std::vector<LogEntry> entries; !(entries = readers_[partition]->Read(0)).empty();) {
      for (const LogEntry& entry : entries) {
        const Record record = DecodeRecord(entry.bytes);
        if (std::holds_alternative<FlushRecord>(record)) store.Flush();
        if (const auto* deletion = std::get_if<DeletionRecord>(&record)) store.Delete(deletion->selections);
        const auto* samples = std::get_if<SamplesRecord>(&record);
        if (samples == nullptr) continue;
        for (size_t i = 0; i < samples->batch.label_keys.size(); ++i) {
          EXPECT_EQ(ClusterPartitionOf(samples->batch.label_keys[i], log.partitions()), partition);
        }
        if (samples->own.empty()) store.Deliver(samples->batch, samples->deliveries);
        if (!samples->own.empty()) store.WriteOwn(samples->batch, samples->own, /*is_limited=*/false);
      }
    }
  }

  std::deque<storage::Store> owners_;
  std::vector<std::unique_ptr<LogReader>> readers_;
};

// All that a caller can see of how a write ended.
template <typename Write>
std::string OutcomeOfWrite(Write&& write) {
  try {
    write();
    return "stored";
  } catch (const PartialWrite& partial) {
    std::string text = fmt::format("{} {}", static_cast<int>(partial.kind()), partial.what());
    for (const auto [event, samples, cause] : partial.losses) {
      text += fmt::format("\n{} {} {}", event, samples, partial.causes.at(cause));
    }
    return text;
  } catch (const Error& error) {
    return fmt::format("{} {}", static_cast<int>(error.kind()), error.what());
  }
}

// Writes at random to both sides, through an unreliable log.
class RouterWorkload {
 public:
  explicit RouterWorkload(uint64_t seed) : random_(seed), stores_(1 + Below(4), 500 + Below(2500)) {}

  void Run() {
    for (int step = 0; step < 40; ++step) {
      const size_t choice = Below(20);
      if (choice < 14) DeliverMessages(/*are_requests=*/choice < 4);
      if (choice >= 14 && choice < 18) WriteWithoutDeliveries(/*is_own=*/choice == 14);
      if (choice == 18) Delete();
      if (choice == 19) Flush();
    }
    Flush();
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }

  PlainEvents RandomEvents() {
    PlainEvents events(Below(5) == 0 ? Below(150) : Below(4));
    for (PlainEvent& event : events) {
      event = {std::to_string(Below(15)), kRouterNowMs - static_cast<int64_t>(Below(40)) * 15 * kSecondMs};
      for (size_t fields = Below(60) == 0 ? 200 : Below(3); fields > 0; --fields) {
        event.fields.emplace_back(fmt::format("m{}", Below(fields + 2)), Below(100));
      }
      // A single store's live windows would count a sample with refused labels, so the rule passes over these.
      const size_t fault = Below(80);
      if (fault == 0) event.time_ms += 2 * kDayMs;
      if (fault == 1) event.fields.emplace_back(std::string(LimitOf(Limit::kNameBytes) + 1, 'x'), 1);
      if (fault == 2) event = {std::string(LimitOf(Limit::kLabelValueBytes) + 1, 'x'), kRouterNowMs, {{"other", 1}}};
    }
    return events;
  }

  std::pair<Batch, Deliveries> Messages(bool are_requests, size_t stream, size_t begin, size_t end) {
    Batch batch;
    Deliveries deliveries{.are_requests = are_requests};
    deliveries.streams.Add("unused");
    const uint32_t position = deliveries.streams.Add(fmt::format("stream {}", stream));
    for (size_t i = begin; i < end; ++i) {
      AddPlainEvents(batch, sent_[{are_requests, stream}][i]);
      deliveries.messages.push_back({position, static_cast<uint32_t>(batch.events()), {.low = i}});
    }
    return {std::move(batch), std::move(deliveries)};
  }

  // Some old messages and some new, perhaps after failed tries in other batches.
  void DeliverMessages(bool are_requests) {
    const size_t stream = Below(3);
    std::vector<PlainEvents>& sent = sent_[{are_requests, stream}];
    const size_t begin = sent.size() - Below(std::min<size_t>(sent.size(), 3) + 1);
    for (size_t count = 1 + Below(5); count > 0; --count) sent.push_back(RandomEvents());
    stores_.log.LoseIf([this](const LogMessage& /*message*/) { return Below(4) == 0; });
    for (size_t tries = Below(3); tries > 0; --tries) {
      const auto messages = Messages(are_requests, stream, begin, sent.size() - Below(sent.size() - begin));
      OutcomeOfWrite([&] { stores_.router.Deliver(messages.first, messages.second); });
    }
    stores_.log.LoseIf({});
    for (size_t from = begin, to = 0; from < sent.size(); from = to) {
      to = from + 1 + Below(sent.size() - from);
      const auto messages = Messages(are_requests, stream, from, to);
      ASSERT_EQ(OutcomeOfWrite([&] { stores_.router.Deliver(messages.first, messages.second); }),
                OutcomeOfWrite([&] { stores_.single.Deliver(messages.first, messages.second); }));
    }
  }

  void WriteWithoutDeliveries(bool is_own) {
    Batch batch = BatchOfPlain(RandomEvents());
    storage::OwnSeries own;
    if (is_own) {
      AddPlainEvents(batch, {{std::to_string(Below(15)), kRouterNowMs, {{"kiln_up", 1}}}});
      own.Add("kiln_up", batch.label_keys[batch.event_labels.back()]);
    }
    if (batch.events() > 0 && Below(10) == 0) batch.event_times_ms.back() = -kTimeMsMax - 1;
    ASSERT_EQ(OutcomeOfWrite([&] { stores_.router.WriteOwn(batch, own, /*is_limited=*/true); }),
              OutcomeOfWrite([&] { stores_.single.WriteOwn(batch, own, /*is_limited=*/true); }));
  }

  void Delete() {
    const Matcher matcher = Below(3) == 0 ? Matcher("job", MatchOp::kEqual, "odd")
                                          : Matcher("gpu", MatchOp::kRegex, fmt::format("1?{}", Below(5)));
    const compute::Selection selection = {{matcher}, {kRouterNowMs - static_cast<int64_t>(Below(12)) * kMinuteMs}};
    stores_.single.Delete({&selection, 1});
    stores_.router.Delete({&selection, 1});
  }

  void Flush() {
    stores_.single.Flush();
    for (uint32_t partition = 0; partition < stores_.log.partitions(); ++partition) {
      stores_.log.Append({{{partition, EncodeRecord(FlushRecord{})}}});
    }
    stores_.ExpectSameContents();
  }

  std::mt19937_64 random_;
  RoutedStores stores_;
  std::map<std::pair<bool, size_t>, std::vector<PlainEvents>> sent_;
};

TEST(Router, LeavesWhatASingleStoreWould) {
  const ScopedLimit name_bytes(Limit::kNameBytes, 20);
  const ScopedLimit value_bytes(Limit::kLabelValueBytes, 30);
  const uint32_t first = Setting("KILN_SEED", 1);
  for (uint32_t seed = first; seed < first + Setting("KILN_RUNS", 12) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("KILN_SEED={}", seed));
    RouterWorkload(seed).Run();
  }
}

TEST(Router, NoPieceOfABacklogMakesAnotherLate) {
  RoutedStores stores(2, 1000);
  PlainEvents events;
  for (const char* gpu : {"1", "2", "3", "4"}) {
    for (int64_t hours = 100; hours > 0; --hours) events.push_back({gpu, kRouterNowMs - hours * kHourMs, {{"m", 1}}});
  }
  stores.router.Write(BatchOfPlain(events));
  stores.single.Write(BatchOfPlain(events));
  EXPECT_GT(std::ranges::max(stores.log.EndOffsets({})), 2);
  size_t bytes = 0;
  for (const uint32_t partition : {0, 1}) {
    for (const LogEntry& entry : stores.log.Read(partition, 0)->Read(0)) bytes += entry.bytes.size();
  }
  EXPECT_EQ(stores.router.appended_bytes(), bytes);
  stores.ExpectSameContents();
}

TEST(Router, KilnsOwnSeriesPassTheLimits) {
  RoutedStores stores(2, 1000);
  const Batch batch = BatchOfPlain({{"1", kRouterNowMs + 2 * kDayMs, {{"kiln_up", 1}}}});
  storage::OwnSeries own;
  own.Add("kiln_up", batch.label_keys[0]);
  EXPECT_THAT(OutcomeOfWrite([&] { stores.router.WriteOwn(batch, own, true); }), HasSubstr("--max-future"));
  stores.router.WriteOwn(batch, own, false);
  stores.single.WriteOwn(batch, own, false);
  stores.ExpectSameContents();
}

TEST(Router, RefusesOnlyTheSeriesThatFitsNoMessage) {
  RoutedStores stores(2, 1000);
  const PlainEvent good = {"1", kRouterNowMs, {{"m", 1}}};
  const Batch batch = BatchOfPlain({{std::string(1000, 'x'), kRouterNowMs, {{"m", 1}, {"n", 1}}},
                                    good,
                                    {"2", kRouterNowMs + 2 * kDayMs, {{"m", 1}}}});
  EXPECT_THAT(OutcomeOfWrite([&] { stores.router.Write(batch); }),
              testing::ContainsRegex("\n0 2 [^\n]*max.message.bytes\n2 1 [^\n]*--max-future$"));
  stores.single.Write(BatchOfPlain({good}));
  stores.ExpectSameContents();
}

TEST(Router, AppendsNothingThatAStoreWouldThrowOn) {
  RoutedStores stores(2, 1000);
  Batch batch = BatchOfPlain({{"1", kRouterNowMs, {{"m", 1}}}});
  batch.label_keys.Add("\7short");
  EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { stores.router.Write(batch); }), HasSubstr("malformed"));

  std::mt19937_64 random(1);
  std::vector<compute::Selection> selections(300);
  for (auto& selection : selections) selection.matchers = {Matcher("gpu", MatchOp::kEqual, std::to_string(random()))};
  EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [&] { stores.router.Delete(selections); }), HasSubstr("fewer"));
  EXPECT_THAT(stores.log.EndOffsets({}), Each(0));
}

}  // namespace
}  // namespace kiln::cluster

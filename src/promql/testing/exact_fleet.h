#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "promql/result_json.h"
#include "promql/testing/series.h"
#include "promql/testing/test_store.h"

namespace kiln::promql {

// A store whose sums are exact, so that any hardware must give the same text. It does nothing unasked, so the same
// calls make the same operations on a GPU.
class ExactFleet {
 public:
  static constexpr int64_t kEndMinute = 480;

  // Between them they take each way from the shards to the answer. The last two depend on the order of the series.
  static constexpr std::array kQueries = {
      "sum by (rack) (sum_over_time(load[20m]))",
      "avg(max_over_time(load[1h])) + count(load) + max(load)",
      "topk(2, rate(load[20m]))",
      R"(avg(load{gpu="1"}))",
      "sum(huge)",
      "1 / min by (pair) (zero)",
  };

  ExactFleet(std::shared_ptr<compute::Accelerator> accelerator, int gpus, storage::Options options)
      : gpus_(gpus), store_(std::move(accelerator), Quiet(std::move(options))) {}

  TestStore& store() { return store_; }

  // A sample every ten minutes. `is_falsified` picks series that get other values.
  void Write(int64_t first_minute, int64_t end_minute, const std::function<bool(const LabelSet&)>& is_falsified = {}) {
    std::vector<Series> fleet;
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      const LabelSet labels = {
          {"gpu", std::to_string(gpu)}, {"pair", std::to_string(gpu / 2)}, {"rack", std::to_string(gpu % 5)}};
      const double falsehood = is_falsified && is_falsified(labels) ? -1000 : 0;
      const auto add = [&](const char* name, auto&& value_at) {
        Series& series = fleet.emplace_back(Series{labels});
        series.labels["__name__"] = name;
        for (int64_t minute = first_minute; minute < end_minute; minute += 10) {
          series.samples.Add(minute * kMinuteMs, falsehood != 0 ? falsehood : value_at(minute));
        }
      };
      add("load", [&](int64_t minute) { return static_cast<double>((minute * 7 + gpu * 13) % 41 * gpus_ + gpu); });
      add("huge", [&](int64_t minute) { return (gpu + minute / 10) % 4 < 2 ? 0x1p1023 : -0x1p1023; });
      add("zero", [&](int64_t /*minute*/) { return gpu % 2 == 0 ? 0.0 : -0.0; });
    }
    WriteSeries(*store_, fleet);
  }

  // Leaves samples in blocks, the head and the overlay.
  void Fill(const std::function<bool(const LabelSet&)>& is_falsified = {}) {
    Write(0, 360, is_falsified);
    store_->Flush();
    Write(360, kEndMinute, is_falsified);
    Write(305, 325, is_falsified);
  }

  Result Ask(std::string text, int64_t step_ms = 40 * kMinuteMs) {
    return Evaluate(*store_, {.text = std::move(text), .end_ms = kEndMinute * kMinuteMs, .step_ms = step_ms});
  }

  std::string Answers(int64_t step_ms = 40 * kMinuteMs) {
    std::string answers;
    for (const char* text : kQueries) answers += fmt::format("{}: {}\n", text, ResultJson(Ask(text, step_ms)));
    return answers;
  }

 private:
  static storage::Options Quiet(storage::Options options) {
    options.threads = 1;
    options.works_in_background = false;
    return options;
  }

  int gpus_;
  TestStore store_;
};

}  // namespace kiln::promql

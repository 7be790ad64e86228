#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "doctor/doctor.h"
#include "promql/engine.h"
#include "promql/testing/test_store.h"

namespace kiln::doctor {

using TestLabels = std::map<std::string, std::string>;
using Values = std::vector<double>;

// Runs of equal values, as {count, value}.
inline Values Runs(std::initializer_list<std::pair<int, double>> runs) {
  Values values;
  for (const auto& [count, value] : runs) values.insert(values.end(), count, value);
  return values;
}

inline Values Generated(int count, const std::function<double(int)>& value_at) {
  Values values(count);
  for (int i = 0; i < count; ++i) values[i] = value_at(i);
  return values;
}

// As dcgm-exporter labels an H200.
inline TestLabels GpuAt(const std::string& host, int index, TestLabels more = {}) {
  more.insert({{"Hostname", host},
               {"gpu", std::to_string(index)},
               {"UUID", fmt::format("GPU-{}-{}", host, index)},
               {"modelName", "NVIDIA H200"}});
  return more;
}

// A store to fill with series, and to examine.
struct Clinic {
  static constexpr int64_t kStartMs = 1'700'000'040'000;

  explicit Clinic(std::shared_ptr<compute::Accelerator> accelerator = nullptr) : store(std::move(accelerator)) {}

  // A metric in capitals gets "DCGM_FI_DEV_" in front, or "DCGM_FI_" if it begins with "PROF_". A value of -1 is left
  // out. The first stands `first` intervals after kStartMs.
  void Put(std::string metric, const TestLabels& labels, const Values& values, int first = 0) {
    if (std::isupper(metric[0]) != 0 && !metric.starts_with("DCGM")) {
      metric.insert(0, metric.starts_with("PROF_") ? "DCGM_FI_" : "DCGM_FI_DEV_");
    }
    std::vector<Label> list;
    for (const auto& [name, value] : labels) list.push_back({name, value});
    std::string key;
    AppendLabelKey(list, key);
    Batch batch;
    batch.label_keys.Add(key);
    batch.metrics.Add(metric);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] == -1) continue;
      batch.AddField(0, values[i]);
      batch.EndEvent(0, kStartMs + (first + i) * interval_ms);
    }
    store->Write(batch);
  }

  void PutSteady(const TestLabels& labels, int count, const std::map<std::string, double>& values, int first = 0) {
    for (const auto& [metric, value] : values) Put(metric, labels, Values(count, value), first);
  }

  // Also checks that each finding has words, and a query that gives series.
  const Diagnosis& Examine() {
    diagnosis = doctor::Examine(*store, request, pool);
    for (const Finding& finding : diagnosis.findings) {
      EXPECT_THAT(finding.verdict.summary + finding.verdict.action, testing::Not(testing::HasSubstr("nan")));
      EXPECT_FALSE(finding.verdict.summary.empty() || finding.verdict.action.empty());
      const int64_t step_ms = std::max(kMinuteMs, (finding.times.max_ms - finding.times.min_ms) / 10'000);
      promql::Query query = {finding.query, finding.times.min_ms - kHourMs, finding.times.max_ms + kHourMs, step_ms};
      EXPECT_FALSE(promql::Evaluate(*store, query).order.empty()) << finding.query;
    }
    return diagnosis;
  }

  // Sorted, each as "kind/cause host:gpu,host:gpu from-to", in intervals since kStartMs.
  std::vector<std::string> Findings() {
    std::vector<std::string> texts;
    for (const Finding& finding : Examine().findings) {
      std::string& text = texts.emplace_back(NameOf(finding.verdict.kind));
      if (!finding.verdict.cause.empty()) text += "/" + finding.verdict.cause;
      for (const GpuName& gpu : finding.gpus) {
        text += fmt::format("{}{}:{}", &gpu == finding.gpus.data() ? " " : ",", gpu.host, gpu.index);
      }
      text += fmt::format(" {}-{}", (finding.times.min_ms - kStartMs) / interval_ms,
                          (finding.times.max_ms - kStartMs) / interval_ms);
    }
    std::ranges::sort(texts);
    return texts;
  }

  bool CannotTell(Kind kind) const { return std::ranges::count(diagnosis.blind_spots, kind, &BlindSpot::kind) > 0; }

  promql::TestStore store;
  int64_t interval_ms = kMinuteMs;
  Request request;
  ThreadPool pool{2};
  Diagnosis diagnosis;
};

}  // namespace kiln::doctor

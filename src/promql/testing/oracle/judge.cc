// Holds an answer to the oracle's outcome, and the oracle to scripts.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

using Values = std::unordered_map<Labels, double>;

// These return what is wrong, or nothing.

std::string CheckInstant(const Instant& instant, Values points) {
  if (instant.certainty == Certainty::kOpen) return "";
  const size_t count = points.size();
  for (const std::vector<Element>* elements : {&instant.elements, &instant.spares}) {
    for (const auto& [labels, cell, is_tied] : *elements) {
      const auto point = points.extract(labels);
      if (point ? cell.Admits(point.mapped()) : is_tied || elements == &instant.spares) continue;
      return fmt::format("{} is {}, expected {} ± {}", Describe(*labels),
                         point ? fmt::to_string(point.mapped()) : "missing", cell.value, cell.error);
    }
  }
  if (!points.empty()) return fmt::format("unexpected {} {}", Describe(*points.begin()->first), points.begin()->second);
  if (instant.certainty == Certainty::kSubset || count == instant.elements.size()) return "";
  return fmt::format("{} series, expected {}", count, instant.elements.size());
}

std::string CheckPoints(const Outcome& outcome, const Answer& answer) {
  std::map<int64_t, Values> by_time;
  for (const auto& [label_set, samples] : answer.series) {
    const auto known = outcome.labels->find(label_set);
    const Labels labels = known == outcome.labels->end() ? &label_set : &*known;
    if (samples.empty()) return Describe(label_set) + " has no points";
    for (size_t i = 0; i < samples.size(); ++i) {
      if (!outcome.instants.contains(samples.times_ms[i]) ||
          !by_time[samples.times_ms[i]].emplace(labels, samples.values[i]).second) {
        return fmt::format("at {} ms, unexpected {} {}", samples.times_ms[i], Describe(label_set), samples.values[i]);
      }
    }
  }
  for (const auto& [time_ms, instant] : outcome.instants) {
    const std::string fault = CheckInstant(instant, std::move(by_time[time_ms]));
    if (!fault.empty()) return fmt::format("at {} ms, {}", time_ms, fault);
  }
  return "";
}

bool IsInOrder(const Outcome& outcome, const Answer& answer) {
  const std::vector<Series>& series = answer.series;
  if (answer.type == ResultType::kMatrix) {
    return std::ranges::adjacent_find(series, std::greater_equal(), &Series::labels) == series.end();
  }
  if (outcome.order == Order::kFree) return true;
  if (outcome.order == Order::kAsGiven) {
    const Instant& instant = outcome.instants.begin()->second;
    return instant.certainty != Certainty::kSure ||
           std::ranges::equal(series, instant.elements, [](auto& a, auto& b) { return a.labels == *b.labels; });
  }
  return std::ranges::is_sorted(series, [&](const Series& a, const Series& b) {
    return RanksBefore(a.samples.values[0], b.samples.values[0], outcome.order == Order::kDescending);
  });
}

std::string CheckAnnotations(const Outcome& outcome, const Answer& answer) {
  const auto has = [](const std::set<std::string>& texts, std::string_view text) {
    constexpr size_t kTopicBytes = 40;
    return std::ranges::any_of(texts, [&](auto& other) { return other.starts_with(text.substr(0, kTopicBytes)); });
  };
  if (std::ranges::any_of(answer.annotations, CountsOmitted)) return "";
  for (const std::string& text : outcome.annotations) {
    if (!has(answer.annotations, text)) return "expected " + text;
  }
  for (const std::string& text : answer.annotations) {
    if (!has(outcome.annotations, text) && !has(outcome.doubtful_annotations, text)) return "unexpected " + text;
  }
  return "";
}

class OracleSubject : public Subject {
 public:
  void Clear() override { stored_.clear(); }

  void Load(std::span<const Series> series) override {
    for (const auto& [labels, samples] : series) {
      auto stored = std::ranges::find(stored_, labels, &Series::labels);
      if (stored == stored_.end()) stored = stored_.insert(stored, {labels});
      for (size_t i = 0; i < samples.size(); ++i) KeepFirst(stored->samples, samples.times_ms[i], samples.values[i]);
    }
  }

  Answer Ask(const Query& query) override {
    const Outcome outcome = Evaluate(stored_, query);
    if (outcome.failure) Fail(*outcome.failure);
    Answer answer{outcome.type, outcome.text, {}, outcome.annotations};
    std::unordered_map<Labels, size_t> rows;
    for (const auto& [time_ms, instant] : outcome.instants) {
      for (const Element& element : instant.elements) {
        const auto [row, is_new] = rows.emplace(element.labels, rows.size());
        if (is_new) answer.series.push_back({*element.labels});
        answer.series[row->second].samples.Add(time_ms, element.cell.value);
      }
    }
    if (answer.type == ResultType::kMatrix) std::ranges::sort(answer.series, {}, &Series::labels);
    return answer;
  }

 private:
  std::vector<Series> stored_;
};

}  // namespace

void Tally::Add(const Outcome& outcome) {
  size_t points = 0;
  size_t sharp = 0;
  for (const auto& [time_ms, instant] : outcome.instants) {
    points += instant.elements.size();
    if (instant.certainty == Certainty::kOpen) continue;
    sharp += std::ranges::count_if(instant.elements, [](const Element& element) {
      return !element.cell.IsAny() && element.cell.error <= 1e-6 * std::fmax(std::abs(element.cell.value), 1);
    });
  }
  ++queries_;
  telling_ += sharp * 2 > points;
  failures_ += outcome.failure.has_value();
  points_ += points;
  sharp_points_ += sharp;
}

std::string Tally::Describe() const {
  return fmt::format("{} queries, of which {} must fail and {} have mostly points held to six digits: {} of {} points",
                     queries_, failures_, telling_, sharp_points_, points_);
}

std::string FindFault(const Outcome& outcome, const std::function<Answer()>& ask) {
  Answer answer;
  try {
    answer = ask();
  } catch (const Error& error) {
    const bool may_fail = error.kind() == ErrorKind::kExecution && (outcome.failure || outcome.has_doubt);
    return may_fail ? "" : std::string("failed with: ") + error.what();
  }
  if (outcome.failure) return outcome.has_doubt ? "" : "expected it to fail with: " + *outcome.failure;
  if (answer.type != outcome.type || answer.text != outcome.text) return "another type of result, or another string";
  std::string fault = CheckPoints(outcome, answer);
  if (!fault.empty()) return fault;
  if (!IsInOrder(outcome, answer)) return "the series are out of order";
  return outcome.has_doubt ? "" : CheckAnnotations(outcome, answer);
}

std::unique_ptr<Subject> NewSubject() { return std::make_unique<OracleSubject>(); }

}  // namespace kiln::promql::oracle

#include "promql/testing/random_query.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

namespace kiln::promql {
namespace {

using oracle::Filter;
using oracle::Table;

// An expression, as the engine and as the oracle take it.
struct Term {
  std::string text;
  std::function<Table()> evaluate;
};

struct Condition {
  std::string text;
  std::string label;
  std::vector<std::string> values;  // The label must have one of these.
};

std::string Clause(const Filter& filter, std::string_view keep, std::string_view exclude) {
  return fmt::format("{} ({})", filter.excludes ? exclude : keep, fmt::join(filter.names, ", "));
}

size_t CountPoints(const Table& table) {
  size_t points = 0;
  for (const auto& [labels, row] : table) points += std::ranges::count_if(row, &std::optional<oracle::Cell>::has_value);
  return points;
}

class Generator {
 public:
  Generator(std::span<const Series> fleet, TimeRange times, Dice& dice) : fleet_(fleet), dice_(dice) {
    step_ms_ = dice.Pick<int64_t>({1000, 7001, 15'000, kMinuteMs, 5 * kMinuteMs, 17 * kMinuteMs, 2 * kHourMs});
    const int64_t length_ms = times.max_ms - times.min_ms;
    steps_ = std::min<int64_t>(dice.Pick({1, 1, 2, 7, 33, 70, 300}), length_ms / step_ms_ + 3);
    const int64_t span_ms = (steps_ - 1) * step_ms_;
    // Dashboards end at the live head; seams between blocks are the other place where things go wrong.
    const int64_t anywhere_ms = dice.Between(times.min_ms + std::min(span_ms / 2, length_ms), times.max_ms + step_ms_);
    const int64_t seam_ms = anywhere_ms / (2 * kHourMs) * (2 * kHourMs);
    int64_t end_ms = dice.Pick({anywhere_ms, anywhere_ms, times.max_ms, seam_ms + span_ms / 2});
    if (dice.OneIn(2)) end_ms -= end_ms % 1000;
    query_ = {.start_ms = end_ms - span_ms,
              .end_ms = end_ms,
              .lookback_ms = dice.Pick<int64_t>({5 * kMinuteMs, 5 * kMinuteMs, 10'000})};
    if (steps_ > 1 || dice.OneIn(4)) query_.step_ms = step_ms_;
  }

  RandomQuery Make() {
    RandomQuery made{query_};
    std::optional<size_t> ranked_points;
    const Term root = dice_.OneIn(6) ? Ranked(Any(1), ranked_points) : Any(2);
    made.query.text = root.text;
    try {
      made.answer = root.evaluate();
      made.points = ranked_points.value_or(CountPoints(*made.answer));
    } catch (const oracle::Ambiguous&) {
      made.answer.reset();
    }
    return made;
  }

 private:
  Term Any(int depth) {
    switch (depth == 0 ? 0 : dice_.Between(0, 9)) {
      case 0:
      case 1:
      case 2:
        return AnyWindow();
      case 3:
      case 4:
      case 5:
        return Aggregated(AnyWindow(), AnyFilter());
      case 6:
        return Aggregated(Any(depth - 1), AnyFilter());
      case 7:
        return WithScalar(depth);
      default:
        return Joined();
    }
  }

  Filter AnyFilter() {
    return dice_.Pick<Filter>({{},
                               {},
                               {{"region"}},
                               {{"host"}},
                               {{"gpu", "region"}},
                               {{"__name__", "gpu"}},
                               {{"nowhere"}},
                               {{"gpu"}, true},
                               {{"host", "region"}, true},
                               {{}, true}});
  }

  std::string AnyFunction() {
    return dice_.Pick({"", "", "last_over_time", "count_over_time", "min_over_time", "max_over_time", "sum_over_time",
                       "avg_over_time", "rate", "increase", "delta"});
  }

  Term AnyWindow() { return Window(AnyFunction()); }
  Term ExactWindow() { return Window(dice_.Pick({"", "last_over_time", "min_over_time", "count_over_time"})); }

  Term Window(const std::string& function) {
    if (dice_.OneIn(25)) return Window(function, {"gauge", "counter"});
    return Window(function, {dice_.Pick({"gauge", "counter"})});
  }

  Term Window(const std::string& function, const std::vector<std::string>& metrics) {
    std::vector<Condition> conditions = {
        {fmt::format("__name__{}'{}'", metrics.size() == 1 ? "=" : "=~", fmt::join(metrics, "|")), "__name__",
         metrics}};
    if (dice_.OneIn(3)) {
      conditions.push_back(dice_.Pick<Condition>({{"host='h1'", "host", {"h1"}},
                                                  {"gpu=~'0|2'", "gpu", {"0", "2"}},
                                                  {"region!='r0'", "region", {"", "r1", "r2"}},
                                                  {"region!~'r[01]'", "region", {"", "r2"}},
                                                  {"region=''", "region", {""}}}));
    }
    std::string text;
    for (const Condition& condition : conditions) text += condition.text + ',';
    text = '{' + text + '}';
    int64_t range_ms = query_.lookback_ms;
    if (!function.empty()) {
      range_ms = dice_.Pick({step_ms_, step_ms_, step_ms_ / 3, 2 * step_ms_, 4 * step_ms_ + 1, 13 * step_ms_ / 2,
                             60 * step_ms_, 5 * kMinuteMs, 3 * kHourMs});
      text += fmt::format("[{}ms]", range_ms);
    }
    const int64_t offset_ms = dice_.OneIn(4) ? dice_.Pick<int64_t>({1, -30'000, 10 * kMinuteMs, 2 * kHourMs}) : 0;
    if (offset_ms != 0) text += fmt::format(" offset {}ms", offset_ms);
    return {fmt::format("{}({})", function, text), [=, this] {
              std::vector<int64_t> ends_ms(steps_);
              for (int64_t i = 0; i < steps_; ++i) ends_ms[i] = query_.start_ms + i * step_ms_ - offset_ms;
              return oracle::Window(function, Select(conditions), ends_ms, range_ms);
            }};
  }

  std::vector<const Series*> Select(const std::vector<Condition>& conditions) const {
    std::vector<const Series*> selected;
    for (const Series& series : fleet_) {
      const auto holds = [&](const Condition& condition) {
        const auto found = series.labels.find(condition.label);
        return std::ranges::count(condition.values, found == series.labels.end() ? "" : found->second) != 0;
      };
      if (std::ranges::all_of(conditions, holds)) selected.push_back(&series);
    }
    return selected;
  }

  Term Aggregated(const Term& input, const Filter& filter) {
    const std::string aggregator = dice_.Pick({"sum", "avg", "min", "max", "count"});
    return {fmt::format("{} {} ({})", aggregator, Clause(filter, "by", "without"), input.text),
            [=] { return oracle::Aggregate(aggregator, filter, input.evaluate()); }};
  }

  // Only for the root: which of two equals is chosen is open, and nothing above could allow for that.
  Term Ranked(const Term& input, std::optional<size_t>& points) {
    const std::string aggregator = dice_.Pick({"topk", "bottomk"});
    const size_t k = dice_.Pick({1, 1, 2, 5, 40, 1000});
    const Filter filter = AnyFilter();
    return {fmt::format("{} {} ({} + 0.5, {})", aggregator, Clause(filter, "by", "without"), k, input.text),
            [=, &points] { return oracle::Rank(aggregator, k, filter, input.evaluate(), points.emplace()); }};
  }

  Term WithScalar(int depth) {
    const std::string op = dice_.Pick({"+", "-", "*", "/", "%", "^", "atan2", "negate"});
    const bool on_left = dice_.OneIn(2);
    const bool needs_exact = op == "%" || op == "^" || op == "atan2" || (op == "/" && on_left);
    const Term input = needs_exact ? ExactWindow() : Any(depth - 1);
    if (op == "negate") {
      return {"(-" + input.text + ')', [=] { return oracle::WithScalar("*", input.evaluate(), -1, false); }};
    }
    // A power of a whole series would be large enough for sums to overflow, in an order that is open.
    const double scalar = op == "^" && on_left ? -1 : dice_.Pick({2.0, -3.0, 0.1, 7.5});
    const std::string number = fmt::format("({})", scalar);
    return {fmt::format("({} {} {})", on_left ? number : input.text, op, on_left ? input.text : number),
            [=] { return oracle::WithScalar(op, input.evaluate(), scalar, on_left); }};
  }

  Term Joined() {
    const std::string op = dice_.Pick({"+", "-", "*", "/"});
    Term left = AnyWindow();
    Term right = AnyWindow();
    oracle::Matching matching;
    const int64_t kind = dice_.Between(0, op == "/" ? 2 : 4);
    if (kind == 1) {
      matching.signature = dice_.Pick<Filter>({{{"host", "gpu"}}, {{"region"}, true}, {{"host", "gpu"}}, {{"host"}}});
    } else if (kind == 2) {
      right = Window(dice_.Pick({"", "", "", "last_over_time"}), {"owner"});
      matching = {{{"host"}}, "group_left", dice_.Pick<std::vector<std::string>>({{}, {"team"}, {"team", "region"}})};
    } else if (kind > 2) {
      matching = {dice_.Pick<Filter>({{}, {{"region"}}, {{"gpu"}, true}}), "group_left"};
      right = Aggregated(right, matching.signature);
    }
    if (!matching.group.empty() && dice_.OneIn(2)) {
      std::swap(left, right);
      matching.group = "group_right";
    }
    std::string modifiers = Clause(matching.signature, "on", "ignoring");
    if (!matching.group.empty()) {
      modifiers += fmt::format(" {} ({})", matching.group, fmt::join(matching.included, ", "));
    }
    return {fmt::format("({} {} {} {})", left.text, op, modifiers, right.text),
            [=] { return oracle::Join(op, matching, left.evaluate(), right.evaluate()); }};
  }

  std::span<const Series> fleet_;
  Dice& dice_;
  Query query_;
  int64_t step_ms_;
  int64_t steps_;
};

}  // namespace

RandomQuery MakeRandomQuery(std::span<const Series> fleet, TimeRange times, Dice& dice) {
  return Generator(fleet, times, dice).Make();
}

}  // namespace kiln::promql

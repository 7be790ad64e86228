#include "promql/testing/random_query.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "promql/lexer.h"

namespace kiln::promql {
namespace {

using Text = std::string;

// How many times over a window function may read the fleet.
constexpr int64_t kReadingsMax = 8;
constexpr int64_t kSubqueryStepsMax = 400;

// The times at which an expression is evaluated.
struct Grid {
  int64_t steps = 1;
  int64_t step_ms = 0;
};

// Every choice is a statement of its own, or stands in a braced list: the order of a call's arguments is open, and a
// seed must mean the same under any compiler.
class Generator {
 public:
  Generator(TimeRange times, Dice& dice) : times_(times), length_ms_(times.max_ms - times.min_ms), dice_(dice) {
    grid_.step_ms = dice.Pick<int64_t>({1000, 7001, 15'000, kMinuteMs, 5 * kMinuteMs, 17 * kMinuteMs, 2 * kHourMs});
    grid_.steps = std::min<int64_t>(dice.Pick({1, 1, 1, 2, 7, 33, 70, 300}), length_ms_ / grid_.step_ms + 3);
    const int64_t span_ms = (grid_.steps - 1) * grid_.step_ms;
    // Dashboards end at the live head; seams between blocks are the other place where things go wrong.
    const int64_t anywhere_ms =
        dice.Between(times.min_ms + std::min(span_ms / 2, length_ms_), times.max_ms + kMinuteMs);
    const int64_t seam_ms = std::max(anywhere_ms / (2 * kHourMs) * (2 * kHourMs), times.min_ms);
    int64_t end_ms = dice.Pick({anywhere_ms, anywhere_ms, times.max_ms, seam_ms + span_ms / 2});
    if (dice.OneIn(2)) end_ms -= end_ms % 1000;
    query_ = {.start_ms = end_ms - span_ms,
              .end_ms = end_ms,
              .lookback_ms = dice.Pick<int64_t>({5 * kMinuteMs, 5 * kMinuteMs, 5 * kMinuteMs, 20'000}),
              .features = {.experimental_functions = true}};
    if (grid_.steps > 1 || dice.OneIn(4)) query_.step_ms = grid_.step_ms;
  }

  RandomQuery Make() {
    const Text text = Root();
    RandomQuery made{query_, query_};
    made.query.text = absl::StrReplaceAll(text, spelled_);
    made.plain.text = absl::StrReplaceAll(text, worked_out_);
    return made;
  }

 private:
  Text Pick(std::initializer_list<const char*> choices) { return dice_.Pick(choices); }

  // Puts the parts in place of $0, $1 and so on.
  static Text Fill(std::string_view pattern, std::initializer_list<Text> parts) {
    std::vector<std::pair<Text, Text>> replacements;
    for (const Text& part : parts) replacements.emplace_back(fmt::format("${}", replacements.size()), part);
    return absl::StrReplaceAll(pattern, replacements);
  }

  Text Root() {
    const int depth = dice_.Pick({1, 1, 2, 2, 3});
    const int64_t kind = dice_.Between(0, 29);
    if (kind == 0) return Scalar(depth);
    if (kind == 1 && !query_.step_ms) return RangeVector(depth, /*per_gpu=*/false, kHourMs);
    if (kind < 5) return Ranked(Vector(depth - 1));
    if (kind < 7) return Fill("$0($1)", {Pick({"sort", "sort_desc"}), Vector(depth - 1)});
    if (kind == 7) {
      return Fill("$0($1$2)", {Pick({"sort_by_label", "sort_by_label_desc"}), Vector(depth - 1),
                               Pick({"", ", 'instance'", ", 'gpu', 'region'", ", 'version', 'le'"})});
    }
    return Vector(depth);
  }

  Text Vector(int depth) {
    if (depth <= 0) return dice_.OneIn(5) ? Selected(/*per_gpu=*/false) : PerGpu(0);
    switch (dice_.Between(0, 15)) {
      case 0:
      case 1:
      case 2:
      case 3:
        return Aggregated(Vector(depth - 1), Grouping());
      case 4:
        return Histogram(depth);
      case 5:
        return Relabeled(Vector(depth - 1));
      case 6:
        return Mapped(Vector(depth - 1), depth);
      case 7:
        return Windowed(depth, /*per_gpu=*/false);
      case 8:
        return Fill("($0 $1 $2 $3)",
                    {Vector(depth - 1), dice_.OneIn(3) ? Operator() : SetOperator(), Matching(), Vector(depth - 1)});
      case 9:
      case 10:
        return ManyToOne(depth);
      case 11:
        return Rare(depth);
      default:
        return PerGpu(depth);
    }
  }

  // At most one series for each GPU, so that any two such vectors match one to one.
  Text PerGpu(int depth) {
    switch (depth <= 0 ? dice_.Between(0, 2) : dice_.Between(1, 10)) {
      case 0:
        return Selected(/*per_gpu=*/true);
      case 1:
      case 2:
        return Windowed(0, /*per_gpu=*/true);
      case 3:
      case 4:
        return Windowed(depth, /*per_gpu=*/true);
      case 5:
      case 6:
        return Mapped(PerGpu(depth - 1), depth);
      case 7:
        return Ranked(PerGpu(depth - 1));
      default:
        return Fill("($0 $1 $2 $3)",
                    {PerGpu(depth - 1), dice_.OneIn(4) ? SetOperator() : Operator(),
                     Pick({"", "", "ignoring (region)", "on (instance, gpu)", "on (gpu, instance, __name__)"}),
                     PerGpu(depth - 1)});
    }
  }

  Text Scalar(int depth) {
    switch (dice_.Between(0, depth <= 0 ? 6 : 10)) {
      case 5:
        return Pick({"(time() % 100)", "time()", "pi()", "NaN", "Inf", "(-Inf)", "0", "1m"});
      case 6:
        return dice_.OneIn(2) ? Pick({"start()", "end()", "step()", "range()"}) : "(time() % 7 - 3)";
      case 7:
      case 8:
        return Fill("scalar($0)", {Aggregated(Vector(depth - 1), dice_.OneIn(4) ? Grouping() : "")});
      case 9:
        return Fill("($0 $1 $2)",
                    {Scalar(depth - 1), dice_.OneIn(3) ? Comparison() + " bool" : Arithmetic(), Scalar(depth - 1)});
      case 10:
        return Fill("$0($1, $2)", {Pick({"min_of", "max_of"}), Scalar(depth - 1), Scalar(depth - 1)});
      default:
        return Pick({"2", "(-3)", "0.1", "7.5", "42.1", "50", "300", "1e3"});
    }
  }

  Text Fraction() {
    if (dice_.OneIn(8)) return Pick({"-0.5", "1.5", "NaN", "(time() % 11 / 10)", "(time() % 13 / 10 - 0.1)"});
    return Pick({"0", "0.25", "0.5", "0.5", "0.9", "0.99", "1"});
  }

  Text Arithmetic() { return Pick({"+", "-", "*", "/", "+", "-", "*", "/", "%", "^", "atan2"}); }
  Text Comparison() { return Pick({"==", "!=", "<", "<=", ">", ">=", "<", ">"}); }
  Text SetOperator() { return Pick({"and", "or", "unless"}); }
  Text Operator() { return dice_.OneIn(2) ? Arithmetic() : Fill("$0$1", {Comparison(), Pick({"", "", " bool"})}); }

  Text Matching() {
    return Pick({"", "on ()", "on (instance)", "on (gpu, region)", "ignoring (gpu)", "ignoring (instance, region)"});
  }

  Text Grouping() {
    return Pick({"", "", "by (region)", "by (instance)", "by (gpu, region)", "by (__name__, gpu)", "by (nowhere)",
                 "without (gpu)", "without (instance, region)", "without ()"});
  }

  // A stand-in for a duration, which each of the two texts spells in its own way.
  Text Duration(int64_t ms) {
    Text token = fmt::format("<{}>", spelled_.size());
    const Text plain = fmt::format("{}ms", ms);
    // Prometheus cuts off what binary fractions of a second leave of a millisecond.
    const int64_t seconds = ms / 1000;
    const int64_t step_ms = query_.step_ms.value_or(0);
    Text spelled = plain;
    if (ms % 1000 == 0 && step_ms % 1000 == 0 && dice_.OneIn(5)) {
      spelled = dice_.Pick<Text>({fmt::format("{}", seconds), fmt::format("({} - 2 ^ 3 ^ 0 * 1m)", seconds + 120),
                                  fmt::format("(({} + 1h % 7m) / 2)", 2 * seconds - 240),
                                  fmt::format("(-2 ^ 2 + {})", seconds + 4),
                                  fmt::format("(step() + {})", seconds - step_ms / 1000),
                                  fmt::format("max_of(min_of({0}, {0} + range()), -1y)", seconds)});
    }
    spelled_[token] = spelled;
    worked_out_[token] = plain;
    return token;
  }

  Text Modifiers() {
    Text text;
    if (!shifts_time_) return text;
    if (dice_.OneIn(12)) {
      const Text time = fmt::format("{}", static_cast<double>(dice_.Between(times_.min_ms, times_.max_ms)) / 1000);
      text = " @ " + dice_.Pick<Text>({"start()", "end()", time});
    }
    if (dice_.OneIn(6)) text += " offset " + Duration(dice_.Pick<int64_t>({1, -30'000, 10 * kMinuteMs, kHourMs}));
    return text;
  }

  Text Matchers(bool per_gpu) {
    const Text name = per_gpu || dice_.OneIn(2)
                          ? Pick({"__name__='gauge'", "'counter'"})
                          : Pick({"'owner'", "'target_info'", "__name__=~'(old|new)_name'", "__name__=~'.*_name'",
                                  "__name__=~'gauge|counter'", "'latency_bucket'", "'nothing'"});
    if (!dice_.OneIn(3)) return '{' + name + '}';
    return Fill("{$0, $1}", {name, Pick({"instance='h1'", "gpu=~'0|2|'", "region!='r0'", "region!~'r[01]'", "region=''",
                                         "instance='h0', gpu='1'"})});
  }

  Text Selected(bool per_gpu) {
    const Text matchers = Matchers(per_gpu);
    const Text modifiers = Modifiers();
    // Or an offset in parentheses would swallow the arithmetic that follows.
    return modifiers.empty() ? matchers : '(' + matchers + modifiers + ')';
  }

  int64_t Range(int64_t most_ms) {
    const int64_t step_ms = grid_.step_ms;
    const int64_t range_ms = dice_.Pick({step_ms, step_ms, step_ms / 3, 2 * step_ms, 4 * step_ms + 1, 13 * step_ms / 2,
                                         60 * step_ms, 5 * kMinuteMs, 5 * kMinuteMs, 3 * kHourMs});
    return std::min({range_ms, most_ms, std::max(2 * step_ms, kReadingsMax * length_ms_ / grid_.steps)});
  }

  // A subquery, if there is depth left for one.
  Text RangeVector(int depth, bool per_gpu, int64_t most_ms = kDayMs) {
    const int64_t range_ms = Range(most_ms);
    if (depth <= 0 || dice_.OneIn(5)) return Fill("$0[$1]$2", {Matchers(per_gpu), Duration(range_ms), Modifiers()});
    const int64_t span_ms = range_ms + (grid_.steps - 1) * grid_.step_ms;
    const int64_t wanted_ms =
        dice_.Pick({kMinuteMs, grid_.step_ms, range_ms / 3, range_ms / 10, range_ms / 40, 7 * kSecondMs});
    const int64_t step_ms = std::max(wanted_ms, span_ms / kSubqueryStepsMax + 1);
    const Grid outer = std::exchange(grid_, {span_ms / step_ms + 1, step_ms});
    const Text operand = per_gpu ? PerGpu(depth - 1) : Vector(depth - 1);
    grid_ = outer;
    return Fill("($0)[$1:$2]$3",
                {operand, Duration(range_ms), step_ms == kMinuteMs ? "" : Duration(step_ms), Modifiers()});
  }

  Text Windowed(int depth, bool per_gpu) {
    const Text range = RangeVector(depth, per_gpu);
    switch (dice_.Between(0, 15)) {
      case 0:
        return Fill("quantile_over_time($0, $1)", {Fraction(), range});
      case 1:
        return Fill("predict_linear($0, $1)", {range, Scalar(0)});
      case 2:
        return Fill("double_exponential_smoothing($0, $1, $2)",
                    {range, dice_.OneIn(8) ? Fraction() : "0.3", Pick({"0.1", "0.9", "(time() % 5 / 10 + 0.1)"})});
      case 3:
      case 4:
      case 5:
      case 6:
      case 7:
        return Fill(
            "$0($1)",
            {Pick({"rate", "rate", "rate", "increase", "delta", "irate", "idelta", "deriv", "changes", "resets"}),
             range});
      default:
        return Fill("$0_over_time($1)",
                    {Pick({"sum",    "avg", "min",         "max",        "count",     "last",     "sum",
                           "avg",    "min", "max",         "last",       "first",     "present",  "stddev",
                           "stdvar", "mad", "ts_of_first", "ts_of_last", "ts_of_min", "ts_of_max"}),
                     range});
    }
  }

  Text Mapped(const Text& input, int depth) {
    switch (dice_.Between(0, 11)) {
      case 0:
        return Fill("$0($1)",
                    {Pick({"abs", "ceil", "floor", "sgn", "sqrt", "round", "timestamp", "timestamp"}), input});
      case 1:
        return Fill(
            "$0($1)",
            {Pick({"ln", "log2", "log10", "sin", "cos", "tan", "atan", "asinh", "acosh", "deg", "rad"}), input});
      case 2:
        return Fill("$0($1 / 100)", {Pick({"exp", "asin", "acos", "sinh", "cosh", "tanh", "atanh"}), input});
      case 3:
        return Fill(
            "$0($1 * $2)",
            {Pick({"minute", "hour", "day_of_week", "day_of_month", "day_of_year", "days_in_month", "month", "year"}),
             input, Pick({"1", "86400", "-1e7"})});
      case 4:
        return Fill("$0($1, $2)", {Pick({"round", "clamp_min", "clamp_max"}), input, Scalar(depth - 1)});
      case 5:
        return dice_.OneIn(2) ? Fill("clamp($0, $1, $2)", {input, Scalar(0), Scalar(depth - 1)})
                              : Fill("($0$1)", {Pick({"-", "-", "+"}), input});
      case 6:
      case 7:
        return Fill("($0 $1 $2)", {Scalar(depth - 1), Operator(), input});
      default:
        return Fill("(($0) $1 $2)", {input, Operator(), Scalar(depth - 1)});
    }
  }

  Text Aggregated(const Text& input, const Text& grouping) {
    if (dice_.OneIn(8)) return Fill("quantile $0 ($1, $2)", {grouping, Fraction(), input});
    return Fill("$0 $1 ($2)",
                {Pick({"sum", "sum", "avg", "min", "max", "count", "group", "stddev", "stdvar"}), grouping, input});
  }

  Text Ranked(const Text& input) {
    if (dice_.OneIn(10)) {
      return Fill("limit_ratio $0 ($1, $2)", {Grouping(), Pick({"0.5", "-0.3", "1", "-1.5", "0"}), input});
    }
    return Fill("$0 $1 ($2, $3)", {Pick({"topk", "topk", "bottomk", "bottomk", "limitk"}), Grouping(),
                                   Pick({"1", "1", "2.5", "5", "40", "1000", "(time() % 5)"}), input});
  }

  Text ManyToOne(int depth) {
    const Text many = PerGpu(depth - 1);
    Text one = Pick({"owner", "owner", "last_over_time(owner[1m])", "target_info"});
    Text signature = "on (instance)";
    Text included = Pick({"", "team", "team, region", "version", "__name__"});
    if (dice_.OneIn(2)) {
      const Text labels = Pick({"()", "(region)", "(gpu)"});
      const bool excludes = labels == "(gpu)" && dice_.OneIn(2);
      one = Aggregated(PerGpu(depth - 1), (excludes ? "without " : "by ") + labels);
      signature = (excludes ? "ignoring " : "on ") + labels;
      included = "";
    }
    return Fill(dice_.OneIn(2) ? "($0 $1 $2 group_left ($3) $4)" : "($4 $1 $2 group_right ($3) $0)",
                {many, Operator(), signature, included, one});
  }

  Text Relabeled(const Text& input) {
    if (dice_.OneIn(3)) {
      return Fill("label_join($0, $1)", {input, Pick({"'id', '/', 'instance', 'gpu'", "'region', ''",
                                                      "'a.b', '', '__name__'", "'__name__', ':', 'job', 'team'"})});
    }
    return Fill("label_replace($0, $1)", {input, Pick({"'rack', 'r${1}x', 'instance', 'h(.)'",
                                                       "'region', '$zone$$', 'region', 'r(?P<zone>[01])'",
                                                       "'team', 'any', 'team', '.+'", "'__name__', 'renamed', '', ''",
                                                       "'gpu', '', 'gpu', '[01]'", "'version', '', 'version', '.*'"})});
  }

  Text Histogram(int depth) {
    Text buckets = Pick({"latency_bucket", "latency_bucket{instance!='h3'}", "latency_bucket{instance='h1'}"});
    if (dice_.OneIn(3)) {
      buckets += Modifiers();
    } else {
      buckets = Fill("$0($1[$2])", {Pick({"rate", "rate", "increase", "max_over_time"}), buckets,
                                    Duration(std::max(Range(kDayMs), 5 * kMinuteMs))});
    }
    if (dice_.OneIn(2)) buckets = Fill("sum $0 ($1)", {Pick({"by (le)", "without (job)"}), buckets});
    switch (dice_.Between(0, 9)) {
      case 0:
      case 1:
        return Fill("histogram_fraction($0, $1, $2)", {Pick({"-Inf", "-0.5", "0", "0.3", "1"}),
                                                       Pick({"0.05", "1", "2", "50", "Inf", "(time() % 4)"}), buckets});
      case 2:
        return Fill("histogram_quantiles($0, 'q', 0.1, $1)", {buckets, Fraction()});
      case 3:
        if (dice_.OneIn(3)) return Fill("histogram_quantile(0.5, $0)", {Vector(depth - 1)});
        [[fallthrough]];
      default:
        return Fill("histogram_quantile($0, $1)", {Fraction(), buckets});
    }
  }

  Text Rare(int depth) {
    switch (dice_.Between(0, 9)) {
      case 0:
        return Fill("absent($0)", {Vector(depth - 1)});
      case 1:
        return Fill("absent_over_time($0)", {RangeVector(depth - 1, /*per_gpu=*/false)});
      case 2:
        return Fill("vector($0)", {Scalar(depth - 1)});
      case 3:
        if (dice_.OneIn(2)) return Pick({"minute()", "hour()", "day_of_week()", "days_in_month()", "year()"});
        return Fill("histogram_$0($1)", {Pick({"avg", "count", "sum", "stddev", "stdvar"}), Vector(0)});
      case 4:
      case 5:
        return Fill("count_values $0 ($1, $2)",
                    {Grouping(), Pick({"'value'", "'gpu'"}),
                     Fill("sgn($0) * $1", {Vector(depth - 1), Pick({"1", "0.1", "1e21"})})});
      default: {
        // No script says at which times info series are read for a shifted selector.
        const bool shifts_time = std::exchange(shifts_time_, false);
        const Text input = Vector(depth - 1);
        shifts_time_ = shifts_time;
        return Fill("info($0$1)",
                    {input, Pick({"", "", ", {version=~'.+'}", ", {version=~'v9|'}", ", {__name__='owner'}",
                                  ", {__name__=~'.+_info'}", ", {__name__=~'.+_info', commit=~'.*'}"})});
      }
    }
  }

  TimeRange times_;
  int64_t length_ms_;
  Dice& dice_;
  Query query_;
  Grid grid_;
  bool shifts_time_ = true;
  std::map<Text, Text> spelled_;
  std::map<Text, Text> worked_out_;
};

}  // namespace

RandomQuery MakeRandomQuery(TimeRange times, Dice& dice) { return Generator(times, dice).Make(); }

std::string Mutated(const std::string& query, Dice& dice) {
  static const std::vector<std::string_view> spares = absl::StrSplit(
      "( ) (x) () {} [1m] [1m:] , - + ^ == = : @ @1 x a:b 'x' 0 1.5 1m Inf NaN by BY without on ignoring group_left "
      "group_right bool offset and or atan2 sum topk rate start end() #\n",
      ' ');
  std::vector<std::string_view> words;
  for (TokenStream tokens(query); tokens.Peek().kind != TokenKind::kEnd;) words.push_back(tokens.Next().text);
  for (int64_t changes = dice.Between(1, 2); changes > 0 && !words.empty(); --changes) {
    auto place = words.begin() + dice.Between(0, std::ssize(words) - 1);
    const int64_t kind = dice.Between(0, 2);
    if (kind != 0) place = words.erase(place);
    if (kind != 1) words.insert(place, spares[dice.Between(0, std::ssize(spares) - 1)]);
  }
  return absl::StrJoin(words, " ");
}

std::string Describe(const Query& query) {
  const std::string when =
      query.step_ms ? fmt::format("from {} to {} ms, step {} ms", query.start_ms, query.end_ms, *query.step_ms)
                    : fmt::format("at {} ms", query.start_ms);
  return fmt::format("{}\n{}, lookback {} ms", query.text, when, query.lookback_ms);
}

}  // namespace kiln::promql

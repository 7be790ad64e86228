#include "doctor/settings_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ingest/text.h"
#include "model/labels.h"
#include "promql/engine.h"
#include "promql/selector_budget.h"
#include "promql/text.h"

namespace kiln::doctor {
namespace {

using config::Yaml;
using config::YamlMap;

constexpr double kAmountMax = 1e12;
constexpr size_t kListedMax = 200;
constexpr size_t kCurrencyBytesMax = 8;
constexpr int64_t kXidMax = 9999;

constexpr auto kThresholdKeys = std::to_array<ThresholdKey>({
    {"idle_busy_max", &Thresholds::idle_busy_max, 1},
    {"held_memory_mib_min", &Thresholds::held_memory_mib_min, kAmountMax},
    {"starved_busy_max", &Thresholds::starved_busy_max, 1},
    {"small_kernel_sm_max", &Thresholds::small_kernel_sm_max, 1},
    {"small_kernel_work_max", &Thresholds::small_kernel_work_max, 1},
    {"hung_busy_min", &Thresholds::hung_busy_min, 1},
    {"hung_work_max", &Thresholds::hung_work_max, 1},
    {"hung_power_max", &Thresholds::hung_power_max, 1},
    {"link_bytes_min", &Thresholds::link_bytes_min, kAmountMax},
    {"memory_bound_dram_min", &Thresholds::memory_bound_dram_min, 1},
    {"unused_tensor_max", &Thresholds::unused_tensor_max, 1},
    {"leak_growth_min", &Thresholds::leak_growth_min, 1},
    {"straggler_clock_max", &Thresholds::straggler_clock_max, 1},
    {"straggler_work_max", &Thresholds::straggler_work_max, 1},
    {"throttled_share_min", &Thresholds::throttled_share_min, 1},
    {"hot_celsius_min", &Thresholds::hot_celsius_min, 150},
    {"hot_memory_celsius_min", &Thresholds::hot_memory_celsius_min, 150},
    {"corrected_errors_min", &Thresholds::corrected_errors_min, kAmountMax},
    {"link_errors_min", &Thresholds::link_errors_min, kAmountMax},
    {"repeat_incidents_min", &Thresholds::repeat_incidents_min, kAmountMax},
    {"regression_change_min", &Thresholds::regression_change_min, 1},
    {"regression_confidence_min", &Thresholds::regression_confidence_min, 1},
});
static_assert(sizeof(Thresholds) == kThresholdKeys.size() * sizeof(double), "each threshold needs a key");

std::optional<double> ParseUpTo(std::string_view text, double max) {
  double value = 0;
  return absl::SimpleAtod(text, &value) && value >= 0 && value <= max ? std::optional(value + 0.0) : std::nullopt;
}

double PriceIn(const Yaml& yaml) {
  if (const std::optional<double> price = ParsePrice(yaml.Text())) return *price;
  yaml.Fail(fmt::format("a price is {}, not {}", kPriceForm, ingest::Excerpt(yaml.Text())));
}

// One value stands for a list of one.
std::vector<Yaml> ListIn(const Yaml& yaml) {
  if (!yaml.IsList() && !yaml.IsNull() && yaml.Text().find(',') != std::string::npos && !yaml.Text().ends_with('}')) {
    yaml.Fail("put a list in brackets, as in [a, b]");
  }
  std::vector<Yaml> items = yaml.IsList() || yaml.IsNull() ? yaml.Items() : std::vector{yaml};
  if (items.size() > kListedMax) yaml.Fail(fmt::format("a list may have at most {} items", kListedMax));
  for (const Yaml& item : items) {
    if (item.Text().empty()) item.Fail("an item of a list cannot be empty");
  }
  return items;
}

void ReadThresholds(YamlMap map, Thresholds& thresholds) {
  for (const auto& [name, member, max] : kThresholdKeys) {
    const std::optional<Yaml> yaml = map.Take(name);
    if (!yaml) continue;
    const std::optional<double> value = ParseUpTo(yaml->Text(), max);
    if (!value) {
      yaml->Fail(fmt::format("{} is a number from 0 to {:g}, not {}", name, max, ingest::Excerpt(yaml->Text())));
    }
    thresholds.*member = *value;
  }
  map.Finish();
}

void ReadPrices(YamlMap map, Prices& prices) {
  if (const auto yaml = map.Take("currency")) {
    prices.currency = yaml->Text();
    if (prices.currency.empty() || prices.currency.size() > kCurrencyBytesMax) {
      yaml->Fail("a currency is a short name, such as EUR");
    }
  }
  if (const auto yaml = map.Take("gpu_hour")) {
    prices.gpu_hour = PriceIn(*yaml);
    prices.is_assumed = false;
  }
  if (const auto yaml = map.Take("kwh")) prices.kwh = PriceIn(*yaml);
  if (const auto yaml = map.Take("gpu_hour_by_model")) {
    if (yaml->Entries().size() > kListedMax) yaml->Fail(fmt::format("at most {} models may have a price", kListedMax));
    prices.gpu_hour_by_model.clear();
    for (const auto& [model, price] : yaml->Entries()) {
      if (std::ranges::none_of(model.Text(), absl::ascii_isalnum)) model.Fail("expected a model, such as H100");
      prices.gpu_hour_by_model.emplace_back(model.Text(), PriceIn(price));
    }
  }
  map.Finish();
}

void ReadOwnerLabels(YamlMap map, OwnerLabels& labels) {
  for (const auto& [key, names] :
       {std::pair("tenant", &labels.tenant), {"job", &labels.job}, {"region", &labels.region}}) {
    const std::optional<Yaml> yaml = map.Take(key);
    if (!yaml) continue;
    names->clear();
    for (const Yaml& name : ListIn(*yaml)) names->push_back(name.Text());
  }
  map.Finish();
}

}  // namespace

std::span<const ThresholdKey> ThresholdKeys() { return kThresholdKeys; }

void ReadSettings(const Yaml& yaml, Settings& settings) {
  YamlMap map(yaml, "the doctor's settings");
  for (const auto& [key, duration_ms] : {std::pair("min_duration", &settings.min_duration_ms),
                                         {"regression_lookback", &settings.regression_lookback_ms}}) {
    map.ReadDuration(key, *duration_ms);
    if (*duration_ms <= 0) map.At(key).Fail(fmt::format("{} must be a duration above zero", key));
  }
  if (const auto value = map.Take("watch")) {
    settings.watched_series.clear();
    for (const Yaml& selector : ListIn(*value)) {
      try {
        Watch(selector.Text(), settings);
      } catch (const Error& error) {
        selector.Fail(error.what());
      }
    }
  }
  if (const auto value = map.Take("thresholds")) ReadThresholds({*value, "thresholds"}, settings.thresholds);
  if (const auto value = map.Take("prices")) ReadPrices({*value, "prices"}, settings.prices);
  if (const auto value = map.Take("labels")) ReadOwnerLabels({*value, "labels"}, settings.labels);
  if (const auto value = map.Take("fatal_xids")) {
    settings.fatal_xids.clear();
    for (const Yaml& code : ListIn(*value)) {
      if (code.Integer() < 1 || code.Integer() > kXidMax) code.Fail(fmt::format("an XID is from 1 to {}", kXidMax));
      settings.fatal_xids.push_back(static_cast<int>(code.Integer()));
    }
  }
  map.Finish();
}

void Watch(std::string_view selector, Settings& settings) {
  if (settings.watched_series.size() == kListedMax) {
    throw Error(ErrorKind::kBadInput, fmt::format("at most {} selectors may be watched", kListedMax));
  }
  settings.watched_series.push_back(promql::ParseSelector(selector));
  promql::SelectorBudget budget;
  for (const std::vector<Matcher>& watched : settings.watched_series) budget.Charge(watched);
}

std::string OnOneLine(const Yaml& yaml) {
  if (yaml.IsNull()) return "null";
  std::string text;
  if (yaml.IsMapping()) {
    for (const auto& [key, value] : yaml.Entries()) text += fmt::format("{}: {}, ", OnOneLine(key), OnOneLine(value));
    return '{' + text + '}';
  }
  if (!yaml.IsList()) return promql::Quoted(yaml.Text());
  for (const Yaml& item : yaml.Items()) text += OnOneLine(item) + ", ";
  return '[' + text + ']';
}

std::optional<double> ParsePrice(std::string_view text) { return ParseUpTo(text, kAmountMax); }

std::vector<Matcher> ParseGpuSelector(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t mark = text.find_first_of("{=!");
  const bool lacks_braces = mark != std::string_view::npos && text[mark] != '{';
  std::vector<Matcher> matchers =
      promql::ParseAnySelector(lacks_braces ? fmt::format("{{{}}}", text) : std::string(text));
  if (std::ranges::count(matchers, kMetricNameLabel, &Matcher::name) > 0) {
    throw Error(ErrorKind::kBadInput,
                "it names a metric, but the doctor reads all of a GPU's metrics; give only labels, as in "
                R"({Hostname="n1"})");
  }
  return matchers;
}

}  // namespace kiln::doctor

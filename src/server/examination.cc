#include "server/examination.h"

#include <fmt/format.h>

#include <algorithm>

#include "doctor/settings_file.h"

namespace kiln::server {
namespace {

constexpr size_t kSettingsBytesMax = 64 << 10;

std::optional<double> PriceOf(const Parameters& parameters, std::string_view name) {
  const std::optional<std::string_view> text = parameters.Text(name);
  const std::optional<double> price = text ? doctor::ParsePrice(*text) : std::nullopt;
  if (text && !price) Parameters::Reject(name, fmt::format("it must be {}", doctor::kPriceForm));
  return price;
}

}  // namespace

int64_t TimeLimitMs(const Call& call, const Parameters& parameters) {
  const int64_t timeout_ms = parameters.Duration("timeout").value_or(INT64_MAX);
  if (timeout_ms <= 0) throw Error(ErrorKind::kTimeout, "query timed out in query queue");
  return std::min(timeout_ms, call.services.options.query_timeout_ms);
}

std::vector<Matcher> GpuSelectorOf(const Parameters& parameters) {
  std::optional<std::vector<Matcher>> matchers;
  for (const std::string_view name : {"match[]", "selector"}) {
    for (const std::string_view text : parameters.All(name)) {
      if (text.empty()) continue;
      if (matchers) Parameters::Reject(name, R"(the doctor takes one selector; join several as in {gpu=~"0|1"})");
      matchers = Parameters::Blaming(name, [&] { return doctor::ParseGpuSelector(text); });
    }
  }
  return matchers.value_or(std::vector<Matcher>());
}

doctor::Settings SettingsOf(const Call& call, const Parameters& parameters) {
  const auto& configured = call.services.options.doctor;
  doctor::Settings settings = configured ? *configured : doctor::Settings();
  if (const std::optional<std::string_view> text = parameters.Text("settings")) {
    if (text->size() > kSettingsBytesMax) Parameters::Reject("settings", "it is longer than 64 KiB");
    Parameters::Blaming("settings", [&] { doctor::ReadSettings(config::Yaml::Parse(*text, "settings"), settings); });
  }
  for (const std::string_view selector : parameters.All("watch")) {
    if (!selector.empty()) Parameters::Blaming("watch", [&] { doctor::Watch(selector, settings); });
  }
  settings.min_duration_ms = parameters.Duration("min_duration").value_or(settings.min_duration_ms);
  if (settings.min_duration_ms <= 0 || settings.min_duration_ms > kTimeMsMax) {
    Parameters::Reject("min_duration", "it must be a duration above zero, such as 10m");
  }
  if (const std::optional<double> price = PriceOf(parameters, "gpu_hour_price")) {
    settings.prices.gpu_hour = *price;
    settings.prices.is_assumed = false;
  }
  settings.prices.kwh = PriceOf(parameters, "kwh_price").value_or(settings.prices.kwh);
  return settings;
}

Examination::Examination(const Call& call, const Parameters& parameters)
    : Examination(call, TimeLimitMs(call, parameters)) {}

// Those that wait for their turn hold no query's slot.
Examination::Examination(const Call& call, int64_t timeout_ms)
    : limits_{call.services.options.query_memory_bytes_max, Interrupt(timeout_ms, call.request.is_abandoned)},
      turn_(call.AwaitSlot(call.services.doctor_slots, [this] { limits_.interrupt.Check(); })),
      query_slot_(call.AwaitSlot(call.services.query_slots, [this] { limits_.interrupt.Check(); })),
      pool_(call.services.options.threads) {}

}  // namespace kiln::server

#include "cli/power_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <vector>

#include "base/escapes.h"
#include "cli/json_object.h"
#include "power/card_control.h"

namespace kiln::cli {
namespace {

std::optional<double> WattsOf(std::optional<unsigned> milliwatts) {
  return milliwatts ? std::optional(*milliwatts / 1e3) : std::nullopt;
}

// Those that are known, as "cap 700 W, default 700 W".
std::string Figures(std::string_view unit,
                    std::initializer_list<std::pair<std::string_view, std::optional<double>>> figures) {
  std::vector<std::string> known;
  for (const auto& [name, value] : figures) {
    if (value) known.push_back(fmt::format("{} {:.0f} {}", name, *value, unit));
  }
  return known.empty() ? "unknown" : fmt::to_string(fmt::join(known, ", "));
}

std::string Recommendation(const power::Advice& advice) {
  if (advice.verdict == power::Verdict::kTooLittleHistory) return "none";
  return advice.target == power::Target() ? "leave it as it was found" : power::Describe(advice.target);
}

JsonObject TargetJson(const power::Target& target) {
  return JsonObject().Number("limit_watts", target.watts).Number("sm_clock_mhz", target.mhz);
}

}  // namespace

std::string PowerTable(std::span<const PowerReport> reports) {
  std::string table;
  const auto row = [&](std::string_view name, std::string_view text) {
    table += fmt::format("  {:14}{}\n", name, text);
  };
  for (const auto& [name, settings, changed, advice] : reports) {
    std::string title = name.gpu.empty() ? "GPU" : "GPU " + name.gpu;
    if (!name.host.empty()) title += " of " + name.host;
    for (const std::string& detail : {name.model, name.uuid}) title += detail.empty() ? "" : ", " + detail;
    table += EscapeControls(title) + '\n';
    if (settings) {
      row("power", Figures("W", {{"now", WattsOf(settings->draw_mw)},
                                 {"cap", WattsOf(settings->limit_mw)},
                                 {"default", WattsOf(settings->default_limit_mw)},
                                 {"least", WattsOf(settings->min_limit_mw)},
                                 {"most", WattsOf(settings->max_limit_mw)}}));
      row("SM clock", Figures("MHz", {{"now", settings->sm_mhz},
                                      {"application", settings->application_sm_mhz},
                                      {"most", settings->max_sm_mhz}}));
      row("memory clock", Figures("MHz", {{"now", settings->memory_mhz}, {"most", settings->max_memory_mhz}}));
    }
    if (changed != power::Target()) row("set by Kiln", power::Describe(changed));
    if (!advice) continue;
    row("advice", Recommendation(*advice));
    row("because", advice->reason);
    if (advice->saved_watts) {
      row("saving", fmt::format("about {:.0f} W while busy; an estimate, not a measurement", *advice->saved_watts));
    }
  }
  return table;
}

std::string PowerJson(std::span<const PowerReport> reports) {
  std::vector<JsonObject> cards;
  for (const auto& [name, settings, changed, advice] : reports) {
    JsonObject& card = cards.emplace_back();
    card.Text("host", name.host).Text("gpu", name.gpu).Text("uuid", name.uuid).Text("model", name.model);
    if (settings) {
      card.Number("power_watts", WattsOf(settings->draw_mw))
          .Number("limit_watts", WattsOf(settings->limit_mw))
          .Number("default_limit_watts", WattsOf(settings->default_limit_mw))
          .Number("min_limit_watts", WattsOf(settings->min_limit_mw))
          .Number("max_limit_watts", WattsOf(settings->max_limit_mw))
          .Number("sm_clock_mhz", settings->sm_mhz)
          .Number("application_sm_clock_mhz", settings->application_sm_mhz)
          .Number("max_sm_clock_mhz", settings->max_sm_mhz)
          .Number("memory_clock_mhz", settings->memory_mhz)
          .Number("max_memory_clock_mhz", settings->max_memory_mhz);
    }
    if (changed != power::Target()) card.Object("set_by_kiln", TargetJson(changed));
    if (!advice) continue;
    JsonObject advised = TargetJson(advice->target);
    advised.Text("verdict", power::NameOf(advice->verdict)).Text("reason", advice->reason);
    if (advice->saved_watts) advised.Number("estimated_saving_watts", std::round(*advice->saved_watts));
    card.Object("advice", advised);
  }
  return JsonObject().Objects("gpus", cards).text() + '\n';
}

}  // namespace kiln::cli

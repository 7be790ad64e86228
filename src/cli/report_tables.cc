#include "cli/report_tables.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/escapes.h"
#include "base/time.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace tables {
namespace {

using Json = simdjson::dom::element;
using JsonList = simdjson::dom::array;
using Cells = std::vector<std::string>;

constexpr size_t kNameColumns = 32;

std::string TextOf(Json json) { return EscapeControls(std::string_view(json)); }
// NaN for null, or for a member that is not there.
double NumberOf(simdjson::simdjson_result<Json> json) { return json.is_number() ? double(json) : NAN; }

std::string NameOf(std::string text) { return text.empty() ? "(none)" : Clipped(std::move(text), kNameColumns); }
std::string Joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + '/' + second;
}

std::string Figure(double value) { return std::isfinite(value) ? Amount(value) : "-"; }
std::string Count(double value) { return std::isfinite(value) ? fmt::format("{:.0f}", value) : "-"; }
std::string Percent(double share) { return std::isfinite(share) ? fmt::format("{:.0f}%", 100 * share) : "-"; }
std::string Precise(double value) { return std::isfinite(value) ? fmt::format("{:.5g}", value) : "-"; }

// The first `texts` columns stand to the left, and the others to the right.
std::string Aligned(const std::vector<Cells>& rows, size_t texts) {
  std::vector<size_t> widths(rows.front().size());
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string table;
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - Width(row[i]), ' ');
      table.append(i == 0 ? "" : "  ").append(i < texts ? row[i] + gap : gap + row[i]);
    }
    table.erase(table.find_last_not_of(' ') + 1).push_back('\n');
  }
  return table;
}

std::string Omitted(JsonList list, size_t rows_max) {
  return list.size() <= rows_max ? "" : fmt::format("{} more; see them with --limit all.\n", list.size() - rows_max);
}

std::string UsageTable(Json root, std::string_view name, size_t rows_max) {
  using Sums = std::array<double, 6>;
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"gpu_hours", "cost", "wasted_gpu_hours", "wasted_cost", "energy_kwh", "energy_cost"});
  const auto add = [&](Json row, Sums sums) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += NumberOf(row[kKeys[i]]);
    return sums;
  };
  std::vector<Cells> rows = {{std::string(name), "GPU-hours", "cost", "wasted", "its cost", "kWh", "energy cost"}};
  const auto show = [&](std::string title, const Sums& s) {
    rows.push_back(
        {std::move(title), Figure(s[0]), Figure(s[1]), Percent(s[2] / s[0]), Figure(s[3]), Figure(s[4]), Figure(s[5])});
  };
  const JsonList list = root["usage"][name];
  Sums rest = {};
  for (const Json row : list) {
    if (rows.size() > rows_max) {
      rest = add(row, rest);
      continue;
    }
    const std::string own = TextOf(row["name"]);
    const std::string tenant = name == "job" ? TextOf(row["tenant"]) : "";
    show(NameOf(Joined(tenant, own.empty() && !tenant.empty() ? "(none)" : own)), add(row, {}));
  }
  if (list.size() > rows_max) show(fmt::format("({} more)", list.size() - rows_max), rest);
  show("total", add(root["totals"], {}));
  std::string table = Aligned(rows, 1) + fmt::format("Money is in {}.\n", TextOf(root["totals"]["currency"]));
  if (const double price = NumberOf(root["totals"]["assumed_gpu_hour_price"]); std::isfinite(price)) {
    table += fmt::format("{} a GPU-hour is an assumption; give your price with --gpu-hour-price.\n", Figure(price));
  }
  if (const double hours = NumberOf(root["totals"]["unmetered_gpu_hours"]); hours > 0) {
    table += fmt::format("The energy of {} GPU-hours is not known, and is left out.\n", Figure(hours));
  }
  return table;
}

void AddEstimate(Json line, Cells& row, std::set<std::string>& notes) {
  const Json estimate = line["estimate"];
  const double speedup = NumberOf(estimate["speedup"]);
  const bool is_too_large = estimate["fits_memory"].is_bool() && !bool(estimate["fits_memory"]);
  row.push_back(std::isfinite(speedup) ? fmt::format("{:.2f}x", speedup) : "-");
  row.push_back(Figure(NumberOf(estimate["cost"])) + (is_too_large ? "!" : ""));
  notes.insert(
      fmt::format("The last two columns are estimates for the {}, and no measurements.", TextOf(estimate["card"])));
  if (is_too_large) notes.insert("With a !, the job holds more memory than that card has.");
}

std::string RooflineTable(Json root, size_t rows_max) {
  const JsonList list = root["rooflines"];
  if (list.size() == 0) return "No GPU did any work.\n";
  const bool estimates = list.at(0)["estimate"].is_object();
  std::vector<Cells> rows = {{"job or host", "model", "roof", "of it", "GPUs", "TFLOP/s", "GB/s", "FLOP/B", "cost"}};
  if (estimates) rows[0].insert(rows[0].end(), {"speed", "cost"});
  std::set<std::string> notes;
  for (const Json line : list) {
    if (rows.size() > rows_max) break;
    const bool is_known = !line["reason"].is_string();
    const bool is_probed = is_known && TextOf(line["ceilings"]["basis"]) == "probe";
    const std::string model = NameOf(std::string(absl::StripPrefix(TextOf(line["model"]), "NVIDIA ")));
    const std::string roof = is_known ? TextOf(line["roof"]) : "";
    rows.push_back({NameOf(Joined(TextOf(line["tenant"]), TextOf(line["job"]) + TextOf(line["host"]))), model,
                    roof.empty() ? "-" : roof + (is_probed ? "*" : ""), Percent(NumberOf(line["share_of_roof"])),
                    Count(line["gpus"]), Figure(NumberOf(line["flops"]) / 1e12),
                    Figure(NumberOf(line["memory_bytes_per_second"]) / 1e9), Figure(NumberOf(line["flops_per_byte"])),
                    Figure(NumberOf(line["cost"]))});
    if (estimates) AddEstimate(line, rows.back(), notes);
    if (is_probed) notes.insert("With a *, the roof is what `kiln probe` reached, and not the maker's figure.");
    if (!is_known) notes.insert(fmt::format("No figures for some jobs on {}: {}.", model, TextOf(line["reason"])));
    for (const Json field : JsonList(line["missing_fields"])) {
      if (is_known) notes.insert(fmt::format("Some figures are rough, since {} is not collected.", TextOf(field)));
    }
  }
  // The estimates take the room of the traffic and the intensity.
  for (size_t i = 0; estimates && i < rows.size(); ++i) rows[i].erase(rows[i].end() - 5, rows[i].end() - 3);
  return fmt::format("{}{}Rates are means for one GPU, from its activity counters.\n{}{}", Aligned(rows, 3),
                     Omitted(list, rows_max), fmt::join(notes, "\n"), notes.empty() ? "" : "\n");
}

std::string HeadroomTable(Json root, size_t rows_max) {
  const JsonList list = root["headroom"];
  if (list.size() == 0) return "No GPU was seen.\n";
  std::vector<Cells> rows = {{"region", "model", "GPUs", "mean", "p95", "peak", "latest", "needed"}};
  for (const Json pool : list) {
    if (rows.size() > rows_max) break;
    rows.push_back({NameOf(TextOf(pool["region"])), NameOf(TextOf(pool["model"])), Count(pool["gpus"])});
    for (const char* key : {"mean_demand", "p95_demand", "peak_demand", "latest_demand"}) {
      rows.back().push_back(Figure(NumberOf(pool[key])));
    }
    rows.back().push_back(Count(NumberOf(pool["gpus_needed"])));
  }
  return fmt::format("{}{}Demand is in busy GPUs. With those needed, its 95th percentile is a load of at most {}.\n",
                     Aligned(rows, 2), Omitted(list, rows_max), Percent(list.at(0)["target_load"]));
}

std::string SidesTable(Json root) {
  const std::string currency = TextOf(root["currency"]);
  const std::vector<std::pair<std::string, std::string_view>> figures = {
      {"GPUs", "gpus"},
      {"GPU-hours", "gpu_hours"},
      {"kWh", "energy_kwh"},
      {"work", "work"},
      {"work a second", "throughput"},
      {"work a second for one GPU", "throughput_per_gpu"},
      {"work a second for one watt", "work_per_joule"},
      {currency + " for a unit of work", "cost_per_unit"},
      {currency + " for its energy", "energy_cost_per_unit"},
  };
  std::vector<Cells> rows = {{"", "A", "B", "B / A"}};
  for (const auto& [title, key] : figures) {
    const double ratio = NumberOf(root["ratio"][key]);
    rows.push_back({title, Precise(NumberOf(root["a"][key])), Precise(NumberOf(root["b"][key])),
                    std::isfinite(ratio) ? fmt::format("{:.3f}", ratio) : ""});
  }
  std::string text;
  for (const auto& [title, key] : {std::pair("A", "a"), {"B", "b"}}) {
    const auto time = [&](const char* end) { return FormatRfc3339(std::llround(double(root[key][end]) * kSecondMs)); };
    text += fmt::format("{}: {} from {} to {}\n", title, TextOf(root[key]["selector"]), time("start"), time("end"));
  }
  text += fmt::format("Work is {}.\n\n{}", TextOf(root["work"]["description"]), Aligned(rows, 1));
  for (const Json note : JsonList(root["notes"])) text += TextOf(note) + '\n';
  return text;
}

template <typename Make>
std::string FromJson(const std::string& json, Make&& make) try {
  simdjson::dom::parser parser;
  return make(parser.parse(json));
} catch (const simdjson::simdjson_error& error) {
  throw Error(ErrorKind::kBadInput, fmt::format("the server's reply is not a report of Kiln: {}", error.what()));
}

}  // namespace
}  // namespace tables

std::string Amount(double value) {
  if (value >= 100 && value < 1e15) return fmt::to_string(fmt::group_digits(std::llround(value)));
  return value == 0 || (value >= 0.1 && value < 100) ? fmt::format("{:.2f}", value) : fmt::format("{:.2g}", value);
}

std::string Clipped(std::string text, size_t columns) {
  if (Width(text) <= columns) return text;
  size_t end = 0;
  for (size_t kept = 0; (text[end] & 0xc0) == 0x80 || kept++ + 3 < columns;) ++end;
  return text.substr(0, end) + "...";
}

std::string ReportTable(const std::string& json, std::string_view name, size_t rows_max) {
  return tables::FromJson(json, [&](tables::Json root) {
    if (name == "roofline") return tables::RooflineTable(root, rows_max);
    return name == "headroom" ? tables::HeadroomTable(root, rows_max) : tables::UsageTable(root, name, rows_max);
  });
}

std::string ComparisonTable(const std::string& json) { return tables::FromJson(json, tables::SidesTable); }

}  // namespace kiln::cli

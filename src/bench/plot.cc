#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/bench.h"

namespace kiln::bench {
namespace {

constexpr int kPlotWidth = 900;
constexpr int kBarsLeft = 330;
constexpr int kBarsRight = 830;
constexpr int kBarsTop = 64;
constexpr int kBarPitch = 17;
constexpr int kGapBetweenRows = 9;

std::string SvgText(double x, int y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.0f}" y="{}" text-anchor="{}">{}</text>)"
                     "\n",
                     x, y, anchor, absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}}));
}

std::string ShortTime(double seconds) {
  return seconds < 0.9995 ? fmt::format("{:.3g} ms", seconds * 1000) : fmt::format("{:.3g} s", seconds);
}

bool IsOtherProgram(std::string_view backend) {
  return backend == "victoria-metrics" || backend == "duckdb" || backend == "clickhouse";
}

}  // namespace

std::string FormatPlot(const Results& results) {
  std::vector<const Row*> rows;
  double lowest = HUGE_VAL;  // Powers of ten.
  double highest = -HUGE_VAL;
  const auto compared = std::ranges::find_if(results.rows, IsOtherProgram, &Row::backend);
  for (const Row& row : results.rows) {
    if (compared != results.rows.end() && row.suite != compared->suite) continue;
    if (row.backend.empty() || row.seconds.empty() || row.MedianSeconds() <= 0) continue;
    rows.push_back(&row);
    lowest = std::min(lowest, std::ceil(std::log10(row.MedianSeconds())) - 1);
    highest = std::max(highest, std::ceil(std::log10(row.MedianSeconds())));
  }
  const auto x_of = [&](double power) {
    return kBarsLeft + (kBarsRight - kBarsLeft) * (power - lowest) / (highest - lowest);
  };

  std::string bars;
  int y = kBarsTop;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = *rows[i];
    if (i == 0 || row.name != rows[i - 1]->name || row.suite != rows[i - 1]->suite) {
      y += kGapBetweenRows;
      bars += SvgText(12, y + 11, "start", row.suite + ' ' + row.name);
    }
    const double end = x_of(std::log10(row.MedianSeconds()));
    bars += SvgText(kBarsLeft - 8, y + 11, "end", row.backend);
    bars += fmt::format(R"(<rect x="{}" y="{}" width="{:.0f}" height="13" fill="{}"/>)", kBarsLeft, y, end - kBarsLeft,
                        IsOtherProgram(row.backend) ? "#9aa3ad" : "#d9541e");
    bars += SvgText(end + 6, y + 11, "start", ShortTime(row.MedianSeconds()));
    y += kBarPitch;
  }

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" font-family="sans-serif" font-size="12">)"
      R"(<rect width="100%" height="100%" fill="white"/>)"
      "\n",
      kPlotWidth, y + 12);
  svg += SvgText(12, 20, "start", "Time to the answer, on a logarithmic scale. Shorter is better.");
  svg += SvgText(12, 37, "start", results.hardware.substr(0, results.hardware.find(", as ")));
  for (int decade = 0; lowest + decade <= highest; ++decade) {
    const double x = x_of(lowest + decade);
    svg += fmt::format(R"(<path d="M{:.0f} {}V{}" stroke="#ddd"/>)", x, kBarsTop, y);
    svg += SvgText(x, kBarsTop - 4, "middle", ShortTime(std::pow(10, lowest + decade)));
  }
  return svg + bars + "</svg>\n";
}

}  // namespace kiln::bench

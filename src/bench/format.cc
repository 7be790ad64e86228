#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "bench/bench.h"
#include "promql/result_json.h"

namespace kiln::bench {
namespace {

std::string Time(double seconds) {
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1000) : fmt::format("{:.2f} s", seconds);
}

// Four significant digits, as "8.64 G".
std::string Amount(double amount) {
  for (const auto& [size, prefix] : {std::pair(1e12, 'T'), {1e9, 'G'}, {1e6, 'M'}}) {
    if (amount >= size) return fmt::format("{:.4g} {}", amount / size, prefix);
  }
  return amount >= 1000 ? fmt::format("{:.0f}", amount) : fmt::format("{:.4g}", amount);
}

void AppendMember(std::string& out, std::string_view name, std::string_view text) {
  out += fmt::format("\"{}\":", name);
  promql::AppendJsonString(out, text);
  out += ',';
}

// Ends an object or array whose items each end with a comma.
void Close(std::string& out, char bracket) {
  if (out.back() == ',') out.pop_back();
  out += bracket;
}

}  // namespace

std::string FormatTable(const Results& results) {
  constexpr size_t kColumns = 8;
  constexpr size_t kFirstNumeric = 3;
  using Line = std::array<std::string, kColumns>;
  std::vector<Line> lines = {{"suite", "row", "back end", "median", "best", "samples", "samples/s", "work"}};
  for (const Row& row : results.rows) {
    const bool timed = !row.seconds.empty();
    const auto samples = static_cast<double>(row.samples);
    lines.push_back({row.suite, row.name, row.backend, timed ? Time(row.MedianSeconds()) : "",
                     timed ? Time(std::ranges::min(row.seconds)) : "", Amount(samples),
                     timed ? Amount(samples / row.MedianSeconds()) : "", row.work});
    for (const Figure& figure : row.figures) {
      lines.emplace_back().back() = fmt::format("  {} = {}", figure.name, Amount(figure.value));
    }
  }

  std::array<size_t, kColumns> widths = {};
  for (const Line& line : lines) {
    for (size_t i = 0; i < kColumns; ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string out = results.hardware + "\n\n";
  for (const Line& line : lines) {
    for (size_t i = 0; i + 1 < kColumns; ++i) {
      out +=
          i < kFirstNumeric ? fmt::format("{:<{}}  ", line[i], widths[i]) : fmt::format("{:>{}}  ", line[i], widths[i]);
    }
    out += line.back() + '\n';
  }
  return out;
}

std::string FormatJson(const Results& results) {
  std::string out = "{";
  AppendMember(out, "hardware", results.hardware);
  out += "\"rows\":[";
  for (const Row& row : results.rows) {
    out += '{';
    AppendMember(out, "suite", row.suite);
    AppendMember(out, "row", row.name);
    AppendMember(out, "work", row.work);
    if (!row.backend.empty()) AppendMember(out, "backend", row.backend);
    out += fmt::format("\"samples\":{},", row.samples);
    if (!row.seconds.empty()) {
      out += fmt::format(R"("runs":{},"median_seconds":{},"best_seconds":{},"samples_per_second":{},)",
                         row.seconds.size(), row.MedianSeconds(), std::ranges::min(row.seconds),
                         static_cast<double>(row.samples) / row.MedianSeconds());
    }
    for (const Figure& figure : row.figures) out += fmt::format("\"{}\":{},", figure.name, figure.value);
    Close(out, '}');
    out += ',';
  }
  Close(out, ']');
  return out + "}\n";
}

}  // namespace kiln::bench

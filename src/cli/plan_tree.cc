#include "cli/plan_tree.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "base/error.h"
#include "base/escapes.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

// Deeper parts stand at this depth, so that a long chain of operators takes no more than its lines.
constexpr uint64_t kTreeDepthMax = 24;
// A longer operation pushes its own figures aside, and nobody else's.
constexpr size_t kTreeWidthMax = 72;

struct TreeLine {
  uint64_t depth = 0;
  std::string operation;
  std::string figures;
  std::vector<std::string> notes;
};

std::string Milliseconds(double seconds) { return fmt::format("{:.3f} ms", seconds * 1e3); }

std::string ScaledBytes(double bytes) {
  constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB", "PB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, kUnits[unit]);
}

void AddScanNotes(simdjson::dom::element scan, std::vector<std::string>& notes) {
  uint64_t samples = 0;
  std::vector<std::string> tiers;
  for (const auto [tier, count] : simdjson::dom::object(scan["samples"])) {
    samples += uint64_t(count);
    if (uint64_t(count) > 0) tiers.push_back(fmt::format("{} {}", tier, fmt::group_digits(uint64_t(count))));
  }
  const std::string_view backend = scan["backend"];
  notes.push_back(fmt::format("{} read {} samples of {} series in {}{}{}", backend, fmt::group_digits(samples),
                              fmt::group_digits(uint64_t(scan["series"])), Milliseconds(scan["seconds"]),
                              tiers.empty() ? "" : ": ", fmt::join(tiers, ", ")));
  const double rate = scan["bytesPerSecond"];
  notes.push_back(fmt::format("about {} at {}/s", ScaledBytes(scan["bytes"]), ScaledBytes(rate)));
  if (double ceiling = 0; scan["ceilingBytesPerSecond"].get(ceiling) == simdjson::SUCCESS) {
    notes.back() += fmt::format(", {:.1f}% of the {} measured ceiling of {}/s", 100 * rate / ceiling,
                                backend == "cpu" ? "RAM's" : "card's", ScaledBytes(ceiling));
  }
}

TreeLine ReadTreeLine(simdjson::dom::element part) {
  TreeLine line = {std::min(uint64_t(part["depth"]), kTreeDepthMax), EscapeControls(part["operation"]),
                   fmt::format("{:4}  {:>12}", EscapeControls(part["backend"]), Milliseconds(part["seconds"]))};
  if (uint64_t series = 0; part["series"].get(series) == simdjson::SUCCESS) {
    line.figures += fmt::format("  {} series", fmt::group_digits(series));
  }
  for (const simdjson::dom::element scan : simdjson::dom::array(part["scans"])) AddScanNotes(scan, line.notes);
  if (double kernel_seconds = 0; part["kernelSeconds"].get(kernel_seconds) == simdjson::SUCCESS) {
    line.notes.push_back(
        fmt::format("kernels {}, copies {}", Milliseconds(kernel_seconds), Milliseconds(part["copySeconds"])));
  }
  return line;
}

// From the last line up, since a branch goes on only if a later line hangs from it.
void DrawBranches(std::vector<TreeLine>& lines) {
  std::array<bool, kTreeDepthMax + 2> goes_on = {};
  for (TreeLine& line : std::views::reverse(lines)) {
    const auto stems = [&](uint64_t end) {
      std::string text;
      for (uint64_t depth = 1; depth < end; ++depth) text += goes_on[depth] ? "│  " : "   ";
      return text;
    };
    for (std::string& note : line.notes) note = stems(line.depth + 2) + EscapeControls(note);
    if (line.depth > 0) line.operation.insert(0, stems(line.depth) + (goes_on[line.depth] ? "├─ " : "└─ "));
    goes_on[line.depth] = true;
    std::fill(goes_on.begin() + line.depth + 1, goes_on.end(), false);
  }
}

}  // namespace

std::string FormatPlanTree(const std::string& body) try {
  simdjson::dom::parser parser;
  simdjson::dom::array plan;
  if (parser.parse(body)["data"]["plan"].get(plan) != simdjson::SUCCESS) return "";
  std::vector<TreeLine> lines;
  for (const simdjson::dom::element part : plan) lines.push_back(ReadTreeLine(part));
  DrawBranches(lines);
  size_t width = 0;
  for (const TreeLine& line : lines) width = std::clamp(Width(line.operation), width, kTreeWidthMax);
  std::string tree;
  for (const TreeLine& line : lines) {
    tree +=
        fmt::format("{}{:{}}  {}\n", line.operation, "", width - std::min(width, Width(line.operation)), line.figures);
    for (const std::string& note : line.notes) tree += note + '\n';
  }
  return tree;
} catch (const simdjson::simdjson_error& error) {
  throw Error(ErrorKind::kBadInput, fmt::format("the server's plan is malformed: {}", error.what()));
}

}  // namespace kiln::cli

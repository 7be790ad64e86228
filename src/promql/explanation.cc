#include "promql/explanation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "promql/text.h"

namespace kiln::promql {
namespace {

std::string PlanScanJson(const PlanPart::Scan& scan) {
  const auto& [stats, series, bytes] = scan.cost;
  std::vector<std::string> tiers;
  tiers.reserve(compute::kTiers);
  for (size_t tier = 0; tier < compute::kTiers; ++tier) {
    tiers.push_back(fmt::format(R"("{}":{})", compute::kTierNames[tier], stats.samples[tier]));
  }
  std::string json = fmt::format(
      R"({{"backend":"{}","seconds":{:.9f},"series":{},"samples":{{{}}},"bytes":{},"bytesPerSecond":{:.0f})",
      stats.backend, stats.seconds, series, fmt::join(tiers, ","), bytes,
      stats.seconds > 0 ? static_cast<double>(bytes) / stats.seconds : 0);
  if (scan.ceiling_bytes_per_second) {
    json += fmt::format(R"(,"ceilingBytesPerSecond":{:.0f})", *scan.ceiling_bytes_per_second);
  }
  return json + '}';
}

std::string PlanPartJson(const PlanPart& part) {
  std::string json = fmt::format(R"({{"depth":{},"operation":{},"backend":"{}","seconds":{:.9f})", part.depth,
                                 Quoted(part.operation), part.backend, part.seconds);
  if (part.kernel_seconds > 0 || part.copy_seconds > 0) {
    json += fmt::format(R"(,"kernelSeconds":{:.9f},"copySeconds":{:.9f})", part.kernel_seconds, part.copy_seconds);
  }
  if (part.series) json += fmt::format(R"(,"series":{})", *part.series);
  std::vector<std::string> scans(part.scans.size());
  std::ranges::transform(part.scans, scans.begin(), PlanScanJson);
  return json + fmt::format(R"(,"scans":[{}]}})", fmt::join(scans, ","));
}

}  // namespace

std::string ExplanationJson(const Explanation& explanation) {
  std::vector<std::string> parts(explanation.size());
  std::ranges::transform(explanation, parts.begin(), PlanPartJson);
  return fmt::format("[{}]", fmt::join(parts, ","));
}

}  // namespace kiln::promql

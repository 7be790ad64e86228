#include "doctor/wording.h"

#include <fmt/format.h>

#include <cmath>

#include "base/time.h"

namespace kiln::doctor {
namespace {

using Words = std::pair<std::string, std::string_view>;

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }
std::string Gib(double mib) { return fmt::format("{:.1f} GiB", mib / 1024); }

// Nothing if the figure is not known.
std::string With(double figure, std::string text) { return IsKnown(figure) ? std::move(text) : std::string(); }

std::string Roughly(double seconds) {
  const int64_t unit_ms = seconds < 600 ? kSecondMs : seconds < 36'000 ? kMinuteMs : kHourMs;
  return FormatDuration(std::llround(std::min(seconds, 1e9) * kSecondMs / static_cast<double>(unit_ms)) * unit_ms);
}

Words WordsForHang(const Finding& finding) {
  const Evidence& e = finding.verdict.evidence;
  const double watts = e["power_watts"];
  const bool has_suspect = !finding.suspects.empty() && finding.gpus.size() > 1;
  return {
      fmt::format("Looks busy but does no work{}{}.{}", With(watts, fmt::format(", at {:.0f} W", watts)),
                  e["power_before_watts"] > 1.2 * watts ? fmt::format(" after {:.0f} W", e["power_before_watts"]) : "",
                  has_suspect ? fmt::format(" The odd one out is {}.", Describe(finding.suspects.front())) : ""),
      has_suspect ? "Take a stack trace of the odd GPU's process, then restart the job from its checkpoint."
                  : "Take a stack trace, then restart the job from its checkpoint."};
}

Words WordsForWorkload(const Finding& finding) {
  const Evidence& e = finding.verdict.evidence;
  switch (finding.verdict.kind) {
    case Kind::kIdle:
      return {"Does nothing.",
              finding.owners.empty() ? "Give it work, or power it down." : "Ask its owner to give it back."};
    case Kind::kIdleHoldingMemory:
      return {fmt::format("Does nothing, and holds {}.", Gib(e["memory_used_mib"])),
              "End the process that holds the memory, or let the service scale to zero."};
    case Kind::kInputStarved:
      return {fmt::format("Works {} of the time, and waits for input in the rest.", Percent(e["busy"])),
              "Add loader workers, prefetch, or move the data closer. If it serves requests, use fewer GPUs."};
    case Kind::kLaunchBound:
      return {fmt::format("Its kernels are too small: busy {} of the time{}.", Percent(e["busy"]),
                          With(e["sm_active"], fmt::format(", with {} of the card at work", Percent(e["sm_active"])))),
              "Use larger batches, fuse kernels or capture a CUDA graph; or move it to a smaller GPU."};
    case Kind::kTransferBound:
      return {fmt::format(
                  "Waits for copies to or from the host{}.",
                  With(e["pcie_bytes_per_second"], fmt::format(", at {:.1f} GB/s", e["pcie_bytes_per_second"] / 1e9))),
              "Keep the data on the GPU, send less of it, or overlap pinned copies with the work."};
    case Kind::kCommunicationBound:
      return {fmt::format("Waits for other GPUs, with {:.1f} GB/s on its links.",
                          std::fmax(e["nvlink_bytes_per_second"], e["pcie_bytes_per_second"]) / 1e9),
              "Overlap communication with the work, accumulate gradients, or spread the job over fewer GPUs."};
    case Kind::kMemoryBound:
      return {fmt::format("Bound by memory bandwidth, of which it uses {}.", Percent(e["dram_active"])),
              "Use larger batches, narrower types or fused kernels. A lower clock would save power at little cost."};
    case Kind::kNoTensorCores:
      return {
          fmt::format("Computes without tensor cores, which are active {} of the time.", Percent(e["tensor_active"])),
          "Use BF16, FP16 or TF32, if the work is matrix products."};
    case Kind::kMemoryLeak:
      return {
          fmt::format("Memory grows by {} an hour{}.", Gib(e["growth_mib_per_hour"]),
                      IsKnown(e["seconds_left"]) ? ", and would be full " + Roughly(e["seconds_left"]) + " later" : ""),
          "Save a checkpoint, and look for tensors that are kept from step to step."};
    default:
      return WordsForHang(finding);
  }
}

Words WordsForSlowdown(const Verdict& verdict) {
  const Evidence& e = verdict.evidence;
  const auto [why, action] = [&]() -> Words {
    if (verdict.cause == "heat") {
      return {"heat" + With(e["temperature_celsius"], fmt::format(" ({:.0f} °C)", e["temperature_celsius"])),
              "Check its cooling: fans, air flow and the heat sink."};
    }
    if (verdict.cause == "power_cap") {
      return {"its power cap" + With(e["power_limit_watts"], fmt::format(" of {:.0f} W", e["power_limit_watts"])),
              "If the limit was lowered by mistake, restore it. Otherwise keep this GPU out of synchronous jobs."};
    }
    if (verdict.cause == "hardware")
      return {"the hardware's slowdown signal", "Check the power supplies and their cables."};
    if (verdict.cause == "link") return {"its link", "Reseat the card, and check its riser and slot."};
    if (verdict.cause == "clocks") return {"a lower clock", "Look for locked or application clocks, and reset them."};
    return {"", "Compare its rank's input and host with the others', or swap the node."};
  }();
  if (verdict.kind == Kind::kStraggler) {
    return {fmt::format("Runs at {} of its peers' speed{}{}.", Percent(e["speed_of_peers"]),
                        why.empty() ? "" : ", probably because of ", why),
            action};
  }
  return {
      fmt::format("Slowed down by {}{}{}.", why, With(e["clock_mhz"], fmt::format(", to {:.0f} MHz", e["clock_mhz"])),
                  e["usual_clock_mhz"] > e["clock_mhz"] + 1 ? fmt::format(" from {:.0f}", e["usual_clock_mhz"]) : ""),
      action};
}

Words WordsForAbsence(const Verdict& verdict) {
  const Evidence& e = verdict.evidence;
  const std::string_view action = "Look for XID 79 in the kernel's log, and power-cycle the node.";
  if (verdict.cause == "never_seen") {
    return {fmt::format("Its host reports {:.0f} GPUs where its like report {:.0f}.", e["gpus"], e["usual_gpus"]),
            action};
  }
  const double last_seen = e["last_seen"];
  return {fmt::format("{}{}{}.",
                      verdict.cause == "unreachable" ? "The driver cannot reach it"
                                                     : "It stopped reporting while its host went on",
                      IsKnown(last_seen) ? "; last seen " + FormatRfc3339(std::llround(last_seen * kSecondMs)) : "",
                      verdict.is_resolved == true ? ", and back or replaced since" : ""),
          action};
}

Words WordsFor(const Finding& finding) {
  const Verdict& verdict = finding.verdict;
  if (IsWorkload(verdict.kind)) return WordsForWorkload(finding);
  switch (verdict.kind) {
    case Kind::kFrozenTelemetry:
      return {"Power and energy stand still, so nothing is known of this time.",
              "Restart the exporter, or DCGM's host engine."};
    case Kind::kBadSamples:
      return {fmt::format("Blanks or garbage in {}, which were set aside: {:.0f}.", verdict.cause,
                          verdict.evidence["samples"]),
              "Leave them out of dashboards and alerts. If they go on, update the exporter or turn the field off."};
    case Kind::kMissingGpu:
      return WordsForAbsence(verdict);
    default:
      return WordsForSlowdown(verdict);
  }
}

}  // namespace

void PutIntoWords(Finding& finding) {
  if (finding.verdict.summary.empty()) std::tie(finding.verdict.summary, finding.verdict.action) = WordsFor(finding);
}

std::string Describe(const GpuName& gpu) {
  if (gpu.index.empty() && !gpu.uuid.empty()) return gpu.uuid;
  return fmt::format("{}{}GPU{}{}", gpu.host, gpu.host.empty() ? "" : " ", gpu.index.empty() ? "" : " ", gpu.index);
}

}  // namespace kiln::doctor

#include <absl/strings/numbers.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "base/time.h"
#include "doctor/episode.h"

namespace kiln::doctor {
namespace {

// The GPUs of a host are read together, so a gap this long is no late write.
constexpr int64_t kGoneMsMin = 45 * kSecondMs;

Origin PresenceOf(const Gpu& gpu) {
  using enum Measure;
  for (const Measure measure : {kReachable, kPower, kUtilization}) {
    if (gpu[measure]) return gpu.OriginOf(measure);
  }
  const auto* any = std::ranges::find_if(gpu.origins, [](Origin origin) { return origin.metric != nullptr; });
  return any == gpu.origins.end() ? Origin() : *any;
}

Episode Absence(const History& history, Stint stint, std::string cause, bool is_over) {
  const Gpu& gpu = history.gpus[stint.gpu];
  Verdict verdict = {.kind = Kind::kMissingGpu,
                     .severity = is_over ? Severity::kWarning : Severity::kCritical,
                     .cause = std::move(cause),
                     .is_resolved = is_over};
  if (stint.span.begin > gpu.span.begin) {
    const int64_t last_ms = std::min(gpu.times.max_ms, history.grid.StartOf(stint.span.begin - 1));
    verdict.evidence.Add("last_seen", Seconds(stint.span.begin >= gpu.span.end ? gpu.times.max_ms : last_ms));
  }
  return {std::move(verdict), stint, PresenceOf(gpu), 1};
}

std::vector<Span> UnreachableRuns(const History& history, const Gpu& gpu) {
  const Track& reachable = gpu[Measure::kReachable];
  if (!reachable) return {};
  return RunsWhere({0, history.grid.bins}, 0, [&](uint32_t bin) { return reachable[bin] == 0; });
}

void FindVanished(const History& history, const PeerGroup& host, Episodes& found) {
  std::vector<bool> any_seen(history.grid.bins);
  int64_t last_ms = INT64_MIN;
  for (const Stint& member : host.members) {
    const Gpu& gpu = history.gpus[member.gpu];
    last_ms = std::max(last_ms, gpu.times.max_ms);
    for (uint32_t bin = gpu.span.begin; bin < gpu.span.end; ++bin) any_seen[bin] = any_seen[bin] || gpu.seen[bin];
  }
  for (const Stint& member : host.members) {
    const Gpu& gpu = history.gpus[member.gpu];
    const std::vector<Span> unreachable = UnreachableRuns(history, gpu);
    for (const Span run : unreachable) {
      const bool is_over = gpu[Measure::kReachable].Max({run.end, history.grid.bins}) > 0;
      found.push_back(Absence(history, {member.gpu, run}, "unreachable", is_over));
    }
    // Until another card takes its place.
    Span expected = {gpu.span.begin, history.grid.BinOf(last_ms) + 1};
    for (const Stint& other : host.members) {
      const Gpu& next = history.gpus[other.gpu];
      if (next.index == gpu.index && next.times.min_ms > gpu.times.max_ms)
        expected.end = std::min(expected.end, next.span.begin);
    }
    const int64_t spacing_ms = gpu.spacing * history.grid.bin_ms;
    for (const Span run : RunsWhere(expected, 0, [&](uint32_t bin) { return !gpu.seen[bin]; })) {
      const bool is_last = run.begin >= gpu.span.end && run.end > history.grid.BinOf(last_ms);
      const int64_t beside_ms =
          std::count(any_seen.begin() + run.begin, any_seen.begin() + run.end, true) * history.grid.bin_ms;
      const bool is_gone =
          is_last ? last_ms - gpu.times.max_ms >= std::max(kGoneMsMin, gpu.spacing > 1 ? spacing_ms * 9 / 10 : 0)
                  : beside_ms >= std::max(kGoneMsMin, 3 * spacing_ms);
      if (is_gone && std::ranges::none_of(unreachable, [&](Span known) { return known.Overlaps(run); })) {
        found.push_back(Absence(history, {member.gpu, run}, "vanished", !is_last));
      }
    }
  }
}

// Empty unless all are small numbers.
std::set<int> IndexesOf(const History& history, const PeerGroup& host) {
  std::set<int> indexes;
  for (const Stint& member : host.members) {
    int index = 0;
    if (!absl::SimpleAtoi(history.gpus[member.gpu].index, &index) || index < 0 || index >= 64) return {};
    indexes.insert(index);
  }
  return indexes;
}

// A host with up to half of the usual number, or with 2, 4 or 8, may well be a smaller machine.
void FindNeverSeen(const History& history, std::span<const PeerGroup> hosts, Episodes& found) {
  std::map<std::string_view, std::map<size_t, size_t>> hosts_by_size;
  std::map<std::string_view, size_t> models_on;
  const auto first_of = [&](const PeerGroup& host) -> const Gpu& { return history.gpus[host.members.front().gpu]; };
  for (const PeerGroup& host : hosts) {
    ++hosts_by_size[first_of(host).model][IndexesOf(history, host).size()];
    ++models_on[first_of(host).host];
  }
  for (const PeerGroup& host : hosts) {
    const std::set<int> indexes = IndexesOf(history, host);
    const std::map<size_t, size_t>& like = hosts_by_size[first_of(host).model];
    const auto usual = std::ranges::max_element(like, {}, [](const auto& entry) {
                         return std::pair(entry.second, entry.first);
                       })->first;
    if (indexes.size() >= usual || 2 * indexes.size() <= usual || std::has_single_bit(indexes.size()) ||
        models_on[first_of(host).host] > 1) {
      continue;
    }
    size_t lacking = usual - indexes.size();
    for (int index = 0; lacking > 0; ++index) {
      if (indexes.contains(index)) continue;
      --lacking;
      Episode& episode = found.emplace_back(Absence(history, host.members.front(), "never_seen", /*is_over=*/false));
      episode.verdict.evidence = {{"gpus", static_cast<double>(indexes.size())},
                                  {"usual_gpus", static_cast<double>(usual)}};
      episode.absent_index = std::to_string(index);
      episode.slowed = std::make_shared<std::vector<Stint>>(host.members);
    }
  }
}

}  // namespace

void FindMissingGpus(const Case& of, std::span<const PeerGroup> hosts, bool sees_whole_hosts, Episodes& found) {
  std::vector<PeerGroup> whole;
  for (const PeerGroup& host : hosts) {
    // GPUs of no known host are not known to be neighbours, unless their indexes tell.
    const bool is_one_host =
        IndexesOf(of.history, host).size() == host.members.size() || !of.history.gpus[host.members[0].gpu].host.empty();
    if (sees_whole_hosts && is_one_host) {
      FindVanished(of.history, whole.emplace_back(host), found);
    } else {
      for (const Stint& member : host.members) FindVanished(of.history, {{member}}, found);
    }
  }
  FindNeverSeen(of.history, whole, found);
}

}  // namespace kiln::doctor

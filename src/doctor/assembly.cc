#include "doctor/assembly.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <set>

#include "doctor/queries.h"
#include "doctor/wording.h"

namespace kiln::doctor {
namespace {

bool IsHardwareIncident(const Verdict& verdict) {
  return verdict.kind == Kind::kThrottled
             ? verdict.cause != "power_cap"
             : verdict.kind >= Kind::kXid && verdict.kind <= Kind::kMissingGpu && verdict.severity != Severity::kInfo;
}

using Together = std::vector<Episode*>;

class Assembler {
 public:
  Assembler(const Case& of, Episodes episodes) : of_(of), history_(of.history), episodes_(std::move(episodes)) {
    std::ranges::stable_sort(episodes_, {}, [](const Episode& episode) { return episode.where.gpu; });
    for (const Gpu& gpu : history_.gpus) {
      const auto [price, is_new] = prices_.try_emplace(gpu.model);
      if (is_new) price->second = of.settings.prices.GpuHourOf(gpu.model);
    }
  }

  Assembly Run() {
    DropWhatOthersExplain();
    for (const Episode& episode : episodes_) {
      if (IsHardwareIncident(episode.verdict) && !episode.absent_index)
        incidents_[episode.where.gpu].insert(episode.where.span.begin);
    }
    Assembly assembly = {.losses = Losses()};
    for (Together& together : Join()) assembly.findings.push_back(FindingOf(together));
    return assembly;
  }

 private:
  const Gpu& GpuOf(const Episode& episode) const { return history_.gpus[episode.where.gpu]; }
  std::span<Episode> EpisodesOf(uint32_t gpu) {
    return std::ranges::equal_range(episodes_, gpu, {}, [](const Episode& episode) { return episode.where.gpu; });
  }

  // A slow GPU's low activity is no fault of its workload; and one that merely does other work is no straggler.
  void DropWhatOthersExplain() {
    const auto explains = [](const Episode& cause, const Episode& effect) {
      const Kind kind = effect.verdict.kind;
      if (2 * cause.where.span.Within(effect.where.span).size() <= effect.where.span.size()) return false;
      if (cause.verdict.kind == Kind::kFrozenTelemetry) return kind == Kind::kStraggler || kind == Kind::kThrottled;
      if (kind == Kind::kInputStarved)
        return cause.verdict.kind == Kind::kStraggler && cause.verdict.cause != "unknown";
      return kind == Kind::kStraggler && effect.verdict.cause == "unknown" && IsWorkload(cause.verdict.kind) &&
             cause.verdict.kind != Kind::kInputStarved;
    };
    // The peers of a slow GPU wait for it in their collectives, and do less of everything.
    absl::flat_hash_map<uint32_t, std::vector<Span>> held_back;
    for (const Episode& cause : episodes_) {
      if (cause.verdict.kind != Kind::kStraggler || cause.verdict.cause == "unknown" || !cause.slowed) continue;
      for (const Stint& peer : *cause.slowed) held_back[peer.gpu].push_back(peer.span.Within(cause.where.span));
    }
    const auto waits_for_straggler = [&](const Episode& effect) {
      const Kind kind = effect.verdict.kind;
      const auto covers = [&](Span span) {
        return 2 * span.Within(effect.where.span).size() > effect.where.span.size();
      };
      return (kind == Kind::kCommunicationBound || kind == Kind::kInputStarved) &&
             std::ranges::any_of(held_back[effect.where.gpu], covers);
    };
    std::vector<bool> is_explained;
    for (const Episode& effect : episodes_) {
      const bool may_be = effect.verdict.kind == Kind::kInputStarved || effect.verdict.kind == Kind::kStraggler ||
                          effect.verdict.kind == Kind::kThrottled;
      const auto is_its_cause = [&](const Episode& cause) { return explains(cause, effect); };
      is_explained.push_back(waits_for_straggler(effect) ||
                             (may_be && std::ranges::any_of(EpisodesOf(effect.where.gpu), is_its_cause)));
    }
    Episodes kept;
    for (size_t i = 0; i < episodes_.size(); ++i) {
      if (!is_explained[i]) kept.push_back(std::move(episodes_[i]));
    }
    episodes_ = std::move(kept);
  }

  Owner OwnerOf(const Episode& episode) const {
    const std::vector<uint32_t> owners = GpuOf(episode).OwnersIn(episode.where.span);
    return owners.empty() ? Owner() : history_.owners[owners.front()];
  }

  // The job that had the GPU then, or else its host. With `by_family`, pods whose names differ only in a last number,
  // as those of a StatefulSet do, count as one job.
  std::string PartyOf(const Episode& episode, bool by_family = false) const {
    const Owner owner = OwnerOf(episode);
    std::string_view job = owner.job;
    if (by_family && job == owner.pod) job = job.substr(0, job.find_last_not_of("0123456789") + 1);
    return absl::StrCat(owner.tenant.size(), ":", owner.tenant,
                        owner.job.empty() ? "host " + GpuOf(episode).host : absl::StrCat("job ", job));
  }

  bool IsNear(const Episode& episode, uint32_t a, uint32_t b) const {
    return std::max(a, b) - std::min(a, b) <= std::max(2U, of_.Lasting(GpuOf(episode)) / 2);
  }

  // Episodes are one finding if they are of one kind, cause and party, and begin and end together.
  std::vector<Together> Join() {
    std::vector<Together> joined = JoinHangs();
    absl::flat_hash_set<const Episode*> in_a_hang;
    for (const Together& hang : joined) in_a_hang.insert(hang.begin(), hang.end());
    std::map<std::tuple<std::string, Kind, std::string>, Together> alike;
    for (Episode& episode : episodes_) {
      const Kind kind = episode.verdict.kind;
      if (kind >= Kind::kXid && kind <= Kind::kMissingGpu) {
        joined.push_back({&episode});
      } else if (!in_a_hang.contains(&episode)) {
        alike[{kind == Kind::kBadSamples ? "" : PartyOf(episode), kind, episode.verdict.cause}].push_back(&episode);
      }
    }
    for (auto& [key, episodes] : alike) JoinByTime(episodes, joined);
    return joined;
  }

  // Near a threshold, a job's ranks go in and out of a condition each at its own times. It is still one condition.
  static void JoinOverlapping(const Together& by_start, std::vector<Together>& joined) {
    for (uint32_t end = 0; Episode* episode : by_start) {
      (episode->where.span.begin < end ? joined.back() : joined.emplace_back()).push_back(episode);
      end = std::max(end, episode->where.span.end);
    }
  }

  // A hang goes by its start alone, and bad samples by neither end.
  void JoinByTime(Together& alike, std::vector<Together>& joined) const {
    const Kind kind = alike.front()->verdict.kind;
    std::ranges::stable_sort(alike, {}, [](const Episode* episode) { return episode->where.span.begin; });
    if (kind >= Kind::kInputStarved && kind <= Kind::kNoTensorCores && !OwnerOf(*alike.front()).job.empty()) {
      return JoinOverlapping(alike, joined);
    }
    for (size_t open = joined.size(); Episode* episode : alike) {
      const auto begins_with = [&](const Episode& other) {
        return kind == Kind::kBadSamples || IsNear(other, other.where.span.begin, episode->where.span.begin);
      };
      while (open < joined.size() && !begins_with(*joined[open].front())) ++open;
      const auto same = std::find_if(joined.begin() + open, joined.end(), [&](const Together& together) {
        return kind == Kind::kHung || kind == Kind::kBadSamples ||
               IsNear(*episode, together.front()->where.span.end, episode->where.span.end);
      });
      (same == joined.end() ? joined.emplace_back() : *same).push_back(episode);
    }
  }

  std::vector<Together> JoinHangs() {
    struct Family {
      Together spinning, idle;
    };
    std::map<std::string, Family> families;
    for (Episode& episode : episodes_) {
      const Kind kind = episode.verdict.kind;
      if (kind != Kind::kHung && kind != Kind::kIdle && kind != Kind::kIdleHoldingMemory) continue;
      Family& family = families[PartyOf(episode, /*by_family=*/true)];
      (kind == Kind::kHung ? family.spinning : family.idle).push_back(&episode);
    }
    std::vector<Together> hangs;
    for (auto& [name, family] : families) {
      if (family.spinning.empty()) continue;
      const size_t first = hangs.size();
      JoinByTime(family.spinning, hangs);
      for (Together& hang : std::span(hangs).subspan(first)) {
        TakeStalled(family.idle, hang);
        NameSuspects(hang);
      }
    }
    return hangs;
  }

  // A rank that never reaches a collective shows as idle, while the others spin in it.
  void TakeStalled(Together& idle, Together& hang) const {
    const uint32_t start = hang.front()->where.span.begin;
    const auto begins_with_it = [&](const Episode* episode) {
      return IsNear(*episode, episode->where.span.begin, start);
    };
    // With no job to go by, and no start to compare, it must be the only GPU that stands out.
    const bool one_stands_out = hang.size() >= 3 && std::ranges::count_if(idle, begins_with_it) == 1;
    std::set<std::string> parties;
    for (const Episode* episode : hang) parties.insert(PartyOf(*episode));
    std::erase_if(idle, [&](Episode* episode) {
      if (!begins_with_it(episode)) return false;
      const Gpu& gpu = GpuOf(*episode);
      const bool is_of_the_job = !gpu.OwnersIn(episode->where.span).empty() && parties.contains(PartyOf(*episode));
      const bool fell_silent = episode->where.span.begin > gpu.span.begin;
      if (!is_of_the_job && !fell_silent && !one_stands_out) return false;
      hang.push_back(episode);
      return true;
    });
  }

  // Those with a fault of their own at the start, or else the smaller side.
  void NameSuspects(Together& hang) {
    const size_t spinning =
        std::ranges::count(hang, Kind::kHung, [](const Episode* episode) { return episode->verdict.kind; });
    bool has_fault = false;
    for (Episode* episode : hang) {
      episode->is_suspect = std::ranges::any_of(EpisodesOf(episode->where.gpu), [&](const Episode& other) {
        return IsHardwareIncident(other.verdict) && IsNear(other, other.where.span.begin, episode->where.span.begin);
      });
      has_fault |= episode->is_suspect;
    }
    for (size_t i = 0; i < hang.size() && !has_fault; ++i) {
      hang[i]->is_suspect = hang.size() == 1 || (i < spinning) == (2 * spinning < hang.size());
    }
  }

  template <typename Visit>
  void ForEachLosing(const Episode& episode, Visit&& visit) const {
    if (episode.lost <= 0) return;
    if (!episode.slowed || episode.absent_index) return visit(episode.where);
    for (const Stint& peer : *episode.slowed) {
      if (peer.span.Overlaps(episode.where.span)) visit(Stint{peer.gpu, peer.span.Within(episode.where.span)});
    }
  }

  // A missing GPU's time is left out: it is not among the hours seen.
  std::vector<std::vector<Loss>> Losses() const {
    std::vector<std::vector<Loss>> losses(history_.gpus.size());
    for (const Episode& episode : episodes_) {
      if (episode.verdict.kind == Kind::kMissingGpu) continue;
      if (episode.verdict.kind == Kind::kFrozenTelemetry) {
        losses[episode.where.gpu].push_back({episode.where.span, 0, Kind::kFrozenTelemetry});
      }
      ForEachLosing(episode, [&](Stint stint) {
        losses[stint.gpu].push_back({stint.span, static_cast<float>(episode.lost), episode.verdict.kind});
      });
    }
    for (std::vector<Loss>& of_gpu : losses) of_gpu = Disjoint(std::move(of_gpu));
    return losses;
  }

  static std::vector<Loss> Disjoint(std::vector<Loss> losses) {
    std::ranges::stable_sort(losses, std::greater(), [](const Loss& loss) {
      return std::pair(loss.kind == Kind::kFrozenTelemetry, loss.share);
    });
    std::map<uint32_t, Loss> by_end;
    for (const Loss& loss : losses) {
      for (uint32_t bin = loss.span.begin; bin < loss.span.end;) {
        const auto next = by_end.upper_bound(bin);
        const Span taken = next == by_end.end() ? Span{loss.span.end, loss.span.end} : next->second.span;
        if (const Span free = loss.span.Within({bin, taken.begin}); !free.empty())
          by_end[free.end] = {free, loss.share, loss.kind};
        bin = taken.end;
      }
    }
    losses.clear();
    for (const auto& [end, loss] : by_end) losses.push_back(loss);
    return losses;
  }

  // Means over the episodes of the first one's kind; sums of samples; and of times left, the shortest.
  static Evidence CombinedEvidence(std::span<Episode* const> together) {
    Evidence combined;
    for (const auto& [name, first] : together.front()->verdict.evidence.figures()) {
      double sum = 0;
      double count = 0;
      double least = first;
      for (const Episode* episode : together) {
        const double value = episode->verdict.evidence[name];
        if (!IsKnown(value) || episode->verdict.kind != together.front()->verdict.kind) continue;
        sum += value, ++count, least = std::min(least, value);
      }
      combined.Add(name, name == "samples" ? sum : name == "seconds_left" ? least : sum / count);
    }
    return combined;
  }

  TimeRange TimesOf(const Episode& episode) const {
    const Span span = episode.where.span;
    if (MustLast(episode.verdict.kind)) return history_.TimesOf(GpuOf(episode), span);
    return {history_.grid.StartOf(span.begin), std::min(history_.grid.StartOf(span.end), history_.times.max_ms)};
  }

  void PutPrice(std::span<Episode* const> together, Finding& finding) const {
    std::map<uint32_t, double> hours_by_gpu;
    for (const Episode* episode : together) {
      ForEachLosing(*episode, [&](Stint stint) {
        const TimeRange times = TimesOf(*episode);
        const double hours = episode->verdict.kind == Kind::kMissingGpu
                                 ? static_cast<double>(times.max_ms - times.min_ms) / kHourMs
                                 : history_.Hours(history_.gpus[stint.gpu], stint.span);
        // Two stragglers cost their job the same hours.
        double& lost = hours_by_gpu[stint.gpu];
        lost = episode->slowed ? std::max(lost, hours * episode->lost) : lost + hours * episode->lost;
      });
    }
    for (const auto& [gpu, hours] : hours_by_gpu) {
      finding.lost_gpu_hours += hours;
      finding.cost += hours * prices_.at(history_.gpus[gpu].model);
    }
    if (finding.verdict.kind == Kind::kStraggler && together.front()->slowed) {
      finding.verdict.evidence.Add("job_gpus", static_cast<double>(hours_by_gpu.size()));
    }
  }

  // A straggler, or a GPU that was never seen, shows only beside the others.
  std::string QueryOf(std::span<Episode* const> together) const {
    std::vector<Origin> origins;
    for (const Episode* episode : together) origins.push_back(episode->shown);
    const Episode& first = *together.front();
    for (size_t i = 0; first.slowed && first.shown.metric != nullptr && i < first.slowed->size(); ++i) {
      const Stint& peer = (*first.slowed)[i];
      if (peer.span.Overlaps(first.where.span))
        origins.push_back(history_.gpus[peer.gpu].OriginOf(first.shown.metric->measure));
    }
    return QueryShowing(origins);
  }

  Finding FindingOf(Together& together) {
    Finding finding = {.verdict = together.front()->verdict, .times = TimeRange::Empty()};
    finding.verdict.evidence = CombinedEvidence(together);
    const Span hang = together.front()->where.span;
    for (Episode* episode : together) {
      if (finding.verdict.kind != Kind::kHung || episode->verdict.kind == Kind::kHung) continue;
      episode->where.span.end = std::min(episode->where.span.end, hang.end);
      episode->shown = GpuOf(*episode).OriginOf(together.front()->shown.metric->measure);
    }
    PutPrice(together, finding);
    finding.query = QueryOf(together);

    std::ranges::stable_sort(together, {}, [](const Episode* episode) { return episode->where.gpu; });
    std::set<uint32_t> owners;
    for (const Episode* previous = nullptr; const Episode* episode : together) {
      const Gpu& gpu = GpuOf(*episode);
      const GpuName name = episode->absent_index ? GpuName{gpu.host, *episode->absent_index} : NameOf(gpu);
      if (previous == nullptr || previous->where.gpu != episode->where.gpu) finding.gpus.push_back(name);
      previous = episode;
      if (episode->is_suspect) finding.suspects.push_back(name);
      finding.verdict.severity = std::max(finding.verdict.severity, episode->verdict.severity);
      finding.times.Include(TimesOf(*episode));
      finding.is_ongoing |=
          episode->where.span.end + of_.Bridge(gpu) >= history_.grid.bins && episode->verdict.is_resolved != true;
      if (episode->absent_index || episode->verdict.kind == Kind::kBadSamples) continue;
      finding.is_repeat_offender |=
          IsHardwareIncident(episode->verdict) &&
          static_cast<double>(incidents_[episode->where.gpu].size()) >= of_.limits.repeat_incidents_min;
      // One that is gone belongs to whoever had it last.
      const Span span = episode->where.span;
      const bool is_gone = episode->verdict.kind == Kind::kMissingGpu && span.begin > 0;
      for (const uint32_t owner : gpu.OwnersIn(is_gone ? Span{span.begin - 1, span.begin} : span)) {
        if (owners.insert(owner).second) finding.owners.push_back(history_.owners[owner]);
      }
    }
    PutIntoWords(finding);
    return finding;
  }

  const Case& of_;
  const History& history_;
  Episodes episodes_;  // By GPU.
  absl::flat_hash_map<std::string_view, double> prices_;
  absl::flat_hash_map<uint32_t, std::set<uint32_t>> incidents_;  // The bins in which each GPU's began.
};

}  // namespace

Assembly Assemble(const Case& of, Episodes episodes) { return Assembler(of, std::move(episodes)).Run(); }

}  // namespace kiln::doctor

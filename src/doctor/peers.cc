#include "doctor/peers.h"

#include <map>
#include <string_view>
#include <tuple>

namespace kiln::doctor {
namespace {

template <typename Key>
std::vector<PeerGroup> GroupsIn(std::map<Key, PeerGroup>& by_key) {
  std::vector<PeerGroup> groups;
  groups.reserve(by_key.size());
  for (auto& [key, group] : by_key) groups.push_back(std::move(group));
  return groups;
}

}  // namespace

std::vector<PeerGroup> HostsOf(const History& history) {
  std::map<std::pair<std::string_view, std::string_view>, PeerGroup> hosts;
  for (uint32_t i = 0; i < history.gpus.size(); ++i) {
    const Gpu& gpu = history.gpus[i];
    hosts[{gpu.host, gpu.model}].members.push_back({i, gpu.span});
  }
  return GroupsIn(hosts);
}

// GPUs whose jobs are not known at all are taken host by host.
std::vector<PeerGroup> JobsOf(const History& history) {
  using Text = std::string_view;
  std::map<std::tuple<Text, Text, Text, Text>, PeerGroup> jobs;
  for (uint32_t i = 0; i < history.gpus.size(); ++i) {
    const Gpu& gpu = history.gpus[i];
    bool has_jobs = false;
    for (const Tenure& tenure : gpu.tenures) {
      const Owner& owner = history.owners[tenure.shares.front().owner];
      has_jobs |= !owner.job.empty();
      if (owner.job.empty() || tenure.shares.front().fraction < 1) continue;
      PeerGroup& job = jobs[{owner.tenant, owner.job, gpu.region, gpu.model}];
      job.is_job = true;
      job.members.push_back({i, tenure.span});
    }
    if (!has_jobs) jobs[{gpu.host, "", "", gpu.model}].members.push_back({i, gpu.span});
  }
  std::erase_if(jobs, [](const auto& entry) { return entry.second.members.size() < 2; });
  return GroupsIn(jobs);
}

double PeerMedians::Mean(Span span) const {
  double sum = 0;
  double bins = 0;
  for (uint32_t bin = span.begin; bin < span.end; ++bin) {
    if (IsKnown((*this)[bin])) sum += (*this)[bin], ++bins;
  }
  return bins == 0 ? kUnknown : sum / bins;
}

double MeanOfPeers(const History& history, const PeerGroup& group, Stint beside, Measure measure) {
  constexpr size_t kAskedMax = 64;  // So that many findings in a large job do not take its size squared.
  std::vector<double> means;
  for (const Stint& member : group.members) {
    const double mean = history.gpus[member.gpu][measure].Mean(member.span.Within(beside.span));
    if (member.gpu != beside.gpu && IsKnown(mean)) means.push_back(mean);
    if (means.size() == kAskedMax) break;
  }
  std::ranges::sort(means);
  return means.empty() ? kUnknown : means[means.size() / 2];
}

bool WorksHarderThanPeers(const History& history, const PeerGroup& group, Stint stint) {
  const Gpu& gpu = history.gpus[stint.gpu];
  const auto of_peers = [&](Measure measure) {
    return MeanOfPeers(history, group, stint, measure) / gpu[measure].Mean(stint.span);
  };
  if (gpu[Measure::kPower].Mean(stint.span) < 0.9 * gpu.RatedWatts()) return false;
  return of_peers(Measure::kPower) < 0.95 || of_peers(Measure::kTensor) < 0.6;
}

double UsualPowerLimit(const History& history, const PeerGroup& group, const Gpu& gpu) {
  if (gpu[Measure::kDefaultPowerLimit]) return gpu[Measure::kDefaultPowerLimit].Max(gpu.span);
  // Makers of servers sell one model with several limits, so the catalogue's counts only from well below it.
  const double nominal = gpu.card == nullptr ? kUnknown : gpu.card->watts;
  const double own = gpu[Measure::kPowerLimit].Max(gpu.span);
  const auto number = static_cast<uint32_t>(&gpu - history.gpus.data());
  const double peers = MeanOfPeers(history, group, {number, gpu.span}, Measure::kPowerLimit);
  return own < 0.88 * nominal ? KnownOr(peers > own ? peers : kUnknown, nominal) : peers > own ? peers : own;
}

}  // namespace kiln::doctor

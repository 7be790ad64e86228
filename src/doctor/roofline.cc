#include "doctor/roofline.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "doctor/stretches.h"

namespace kiln::doctor {
namespace {

// In the order of kEachCeiling.
constexpr auto kRoofNames = std::to_array<std::string_view>({"tensor", "fp32", "memory"});
constexpr std::array kRoofMeasures = {Measure::kTensor, Measure::kFp32, Measure::kDram};
constexpr size_t kRoofs = kRoofNames.size();

// What a GPU, or a job's GPUs, did in some time.
struct Exertion {
  double hours = 0;
  std::array<Mean, kRoofs> shares;  // Of the pipes' peaks at the boost clock, and of the memory's.
  double memory_mib = kUnknown;

  void Add(const Exertion& other, double fraction = 1) {
    hours += other.hours * fraction;
    for (size_t roof = 0; roof < kRoofs; ++roof) shares[roof].Add(other.shares[roof], fraction);
    // The memory of a shared card is not one job's.
    if (fraction == 1) memory_mib = std::fmax(memory_mib, other.memory_mib);
  }
};

struct GpuExertion {
  std::vector<std::pair<uint32_t, Exertion>> by_owner;  // An owner may stand several times.
  const Ceilings* probed = nullptr;
};

Exertion ExertionIn(const History& history, const Gpu& gpu, Span span) {
  Exertion exertion = {.hours = history.Hours(gpu, span), .memory_mib = gpu[Measure::kMemoryUsed].Max(span)};
  const double per_boost = gpu.card == nullptr ? kUnknown : 1 / gpu.card->boost_mhz;
  for (uint32_t bin = span.begin; bin < span.end; ++bin) {
    const double clock = KnownOr(gpu[Measure::kClock][bin] * per_boost, 1);
    const TimeRange times = history.TimesOf(gpu, {bin, bin + 1});
    const auto weight = static_cast<double>(times.max_ms - times.min_ms);
    for (size_t roof = 0; roof < kRoofs; ++roof) {
      const Measure measure = kRoofMeasures[roof];
      exertion.shares[roof].Add(gpu[measure][bin] * (measure == Measure::kDram ? 1 : clock), weight);
    }
  }
  return exertion;
}

GpuExertion ExertionOf(const Diagnosis& diagnosis, size_t number, const ProbedCeilings& probed) {
  const Gpu& gpu = diagnosis.history.gpus[number];
  GpuExertion all = {.probed = probed.Of(gpu)};
  for (const Stretch& stretch : StretchesOf(diagnosis, number)) {
    if (stretch.Is(Kind::kIdle) || stretch.Is(Kind::kIdleHoldingMemory) || stretch.Is(Kind::kHung) ||
        stretch.Is(Kind::kFrozenTelemetry)) {
      continue;
    }
    const Exertion exertion = ExertionIn(diagnosis.history, gpu, stretch.span);
    if (exertion.hours == 0) continue;
    stretch.ForEachShare([&](uint32_t owner, double fraction) {
      if (all.by_owner.empty() || all.by_owner.back().first != owner) all.by_owner.emplace_back(owner, Exertion());
      all.by_owner.back().second.Add(exertion, fraction);
    });
  }
  return all;
}

// One job's GPUs of one model.
struct Crew {
  std::array<std::string_view, 4> key;  // Tenant, job, host and model.
  const catalogue::Card* card = nullptr;
  double hour_price = 0;
  size_t gpus = 0;
  const Gpu* last = nullptr;
  Exertion exertion;
  std::array<Mean, kRoofs> probed;  // Of those that have a probe.
  bool has_clock = true;

  void Add(const Gpu& gpu, const Exertion& part, const Ceilings* ceilings) {
    if (std::exchange(last, &gpu) != &gpu) ++gpus;
    exertion.Add(part);
    has_clock &= static_cast<bool>(gpu[Measure::kClock]);
    for (size_t i = 0; ceilings != nullptr && i < kRoofs; ++i) probed[i].Add(ceilings->*kEachCeiling[i], part.hours);
  }
};

// Activity is a share of the nominal peak, whatever a probe could reach.
Ceilings RatesOf(const Crew& crew) {
  Ceilings rates = Ceilings::Nominal(*crew.card);
  rates.tensor_flops *= crew.card->boost_mhz / crew.card->tensor_mhz;
  for (size_t roof = 0; roof < kRoofs; ++roof) rates.*kEachCeiling[roof] *= crew.exertion.shares[roof].value();
  return rates;
}

Roofline RooflineOf(const Crew& crew) {
  const auto& [tenant, job, host, model] = crew.key;
  Roofline line = {std::string(tenant), std::string(job), std::string(host), std::string(model), crew.gpus};
  line.gpu_hours = crew.exertion.hours;
  line.cost = line.gpu_hours * crew.hour_price;
  line.memory_mib = crew.exertion.memory_mib;

  std::vector<std::string_view> needed;
  for (size_t roof = 0; roof < kRoofs; ++roof) {
    if (IsKnown(crew.exertion.shares[roof].value())) continue;
    line.missing_fields.push_back(catalogue::FieldOf(kRoofMeasures[roof]));
    if (kRoofMeasures[roof] != Measure::kFp32) needed.push_back(line.missing_fields.back());
  }
  if (!crew.has_clock) line.missing_fields.push_back(catalogue::FieldOf(Measure::kClock));
  if (crew.card == nullptr) {
    line.reason = model.empty() ? "no label names the card's model" : "the catalogue does not have this card";
  } else if (!needed.empty()) {
    line.reason = fmt::format("it needs {}", fmt::join(needed, " and "));
  }
  if (!line.reason.empty()) return line;

  const Ceilings rates = RatesOf(crew);
  line.tensor_flops = rates.tensor_flops;
  line.fp32_flops = rates.fp32_flops;
  line.memory_bytes = rates.memory_bytes;
  line.is_probed = IsKnown(crew.probed[0].value());
  line.ceilings = line.is_probed ? Ceilings{crew.probed[0].value(), crew.probed[1].value(), crew.probed[2].value()}
                                 : Ceilings::Nominal(*crew.card);
  line.share_of_roof = 0;
  for (size_t roof = 0; roof < kRoofs; ++roof) {
    const double share = rates.*kEachCeiling[roof] / line.ceilings.*kEachCeiling[roof];
    if (share > line.share_of_roof) line.share_of_roof = share, line.roof = kRoofNames[roof];
  }
  return line;
}

// The pipes and the memory work side by side, so the nearest roof sets the bound part of the time, on either card.
Estimate EstimateOn(const catalogue::Card& other, const Ceilings* probed, double hour_price, const Crew& crew,
                    const Roofline& line) {
  Estimate estimate = {.reason = line.reason};
  if (IsKnown(line.memory_mib)) estimate.fits_memory = line.memory_mib <= other.memory_gb * 1024;
  if (!line.reason.empty()) return estimate;

  // A probe's figure is never set against a maker's.
  estimate.is_probed = line.is_probed && probed != nullptr;
  const Ceilings from = estimate.is_probed ? line.ceilings : Ceilings::Nominal(*crew.card);
  const Ceilings to = estimate.is_probed ? *probed : Ceilings::Nominal(other);
  const Ceilings rates = RatesOf(crew);
  double bound_before = 0;
  double bound_after = 0;
  for (const auto ceiling : kEachCeiling) {
    const double share = std::min(KnownOr(rates.*ceiling / line.ceilings.*ceiling, 0), 1.0);
    bound_before = std::max(bound_before, share);
    bound_after = std::max(bound_after, share * from.*ceiling / to.*ceiling);
  }
  const double time = 1 - bound_before + bound_after;
  estimate.speedup = 1 / time;
  estimate.gpu_hours = line.gpu_hours * time;
  estimate.cost = estimate.gpu_hours * hour_price;
  return estimate;
}

std::vector<Crew> CrewsOf(const History& history, const Prices& prices, const std::vector<GpuExertion>& exertions) {
  const std::vector<double> hour_prices = PricesByGpu(history, prices);
  const Owner nobody;
  absl::flat_hash_map<decltype(Crew::key), size_t> positions;
  std::vector<Crew> crews;
  for (size_t i = 0; i < exertions.size(); ++i) {
    const Gpu& gpu = history.gpus[i];
    for (const auto& [number, exertion] : exertions[i].by_owner) {
      const Owner& owner = number == kNobody ? nobody : history.owners[number];
      const std::string_view host = owner.job.empty() ? gpu.host : std::string_view();
      const auto [position, is_new] = positions.try_emplace({owner.tenant, owner.job, host, gpu.model}, crews.size());
      if (is_new) crews.push_back({position->first, gpu.card, hour_prices[i]});
      crews[position->second].Add(gpu, exertion, exertions[i].probed);
    }
  }
  return crews;
}

}  // namespace

std::vector<Roofline> DrawRooflines(const Diagnosis& diagnosis, const Prices& prices, std::span<const Probe> probes,
                                    const catalogue::Card* other, ThreadPool& pool) {
  const ProbedCeilings probed(probes);
  const std::vector<GpuExertion> exertions =
      MeasureEachGpu(diagnosis.history, pool, [&](size_t gpu) { return ExertionOf(diagnosis, gpu, probed); });
  const double other_price = other == nullptr ? 0 : prices.GpuHourOf(other->name);
  std::vector<Roofline> lines;
  for (const Crew& crew : CrewsOf(diagnosis.history, prices, exertions)) {
    Roofline& line = lines.emplace_back(RooflineOf(crew));
    if (other != nullptr) line.estimate = EstimateOn(*other, probed.Of(other), other_price, crew, line);
  }
  std::ranges::stable_sort(lines, std::greater(), &Roofline::cost);
  return lines;
}

}  // namespace kiln::doctor

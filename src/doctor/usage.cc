#include "doctor/usage.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <tuple>

#include "doctor/stretches.h"

namespace kiln::doctor {
namespace {

struct GpuAccount {
  Usage usage;
  std::vector<std::pair<uint32_t, Usage>> by_owner;  // An owner may stand several times.
  Mean busy;
  Mean watts;
};

GpuAccount AccountOf(const Diagnosis& diagnosis, size_t number, double hour_price, double kwh_price) {
  const Gpu& gpu = diagnosis.history.gpus[number];
  GpuAccount account;
  for (const Stretch& stretch : StretchesOf(diagnosis, number)) {
    const double hours = diagnosis.history.Hours(gpu, stretch.span);
    const double kwh = diagnosis.history.Joules(gpu, stretch.span) / kJoulesPerKwh;
    const double wasted = stretch.loss == nullptr ? 0 : hours * stretch.loss->share;
    if (hours > 0 || kwh > 0) {
      const Usage usage = {hours, kwh, hours * hour_price, kwh * kwh_price, wasted, wasted * hour_price};
      account.usage.Add(usage);
      stretch.ForEachShare([&](uint32_t owner, double fraction) {
        if (account.by_owner.empty() || account.by_owner.back().first != owner) {
          account.by_owner.emplace_back(owner, Usage());
        }
        account.by_owner.back().second.Add(usage, fraction);
      });
    }
    if (stretch.Is(Kind::kFrozenTelemetry)) continue;
    for (uint32_t bin = stretch.span.begin; bin < stretch.span.end; ++bin) {
      account.busy.Add(gpu.Busy(bin));
      account.watts.Add(gpu[Measure::kPower][bin]);
    }
  }
  return account;
}

// Borrows the names that it is given.
class UsageRows {
 public:
  void Add(std::string_view name, std::string_view tenant, const Usage& usage) {
    if (usage.gpu_hours > 0 || usage.energy_kwh > 0) sums_[{name, tenant}].Add(usage);
  }

  std::vector<UsageRow> Sorted() const {
    std::vector<UsageRow> rows;
    rows.reserve(sums_.size());
    for (const auto& [key, usage] : sums_) rows.push_back({usage, std::string(key.first), std::string(key.second)});
    std::ranges::sort(rows, [](const UsageRow& a, const UsageRow& b) {
      return std::tie(b.cost, b.gpu_hours, a.name, a.tenant) < std::tie(a.cost, a.gpu_hours, b.name, b.tenant);
    });
    return rows;
  }

 private:
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, Usage> sums_;
};

}  // namespace

void Usage::Add(const Usage& other, double fraction) {
  gpu_hours += other.gpu_hours * fraction;
  energy_kwh += other.energy_kwh * fraction;
  cost += other.cost * fraction;
  energy_cost += other.energy_cost * fraction;
  wasted_gpu_hours += other.wasted_gpu_hours * fraction;
  wasted_cost += other.wasted_cost * fraction;
}

std::vector<double> PricesByGpu(const History& history, const Prices& prices) {
  absl::flat_hash_map<std::string_view, double> by_model;
  std::vector<double> by_gpu;
  by_gpu.reserve(history.gpus.size());
  for (const Gpu& gpu : history.gpus) {
    const auto [price, is_new] = by_model.try_emplace(gpu.model);
    if (is_new) price->second = prices.GpuHourOf(gpu.model);
    by_gpu.push_back(price->second);
  }
  return by_gpu;
}

UsageReport AccountUsage(const Diagnosis& diagnosis, const Prices& prices, ThreadPool& pool) {
  const History& history = diagnosis.history;
  const std::vector<double> hour_prices = PricesByGpu(history, prices);
  const std::vector<GpuAccount> accounts = MeasureEachGpu(
      history, pool, [&](size_t gpu) { return AccountOf(diagnosis, gpu, hour_prices[gpu], prices.kwh); });

  Totals totals;
  Mean busy;
  Mean watts;
  UsageRows tenants, jobs, regions, models;
  std::vector<Usage> by_owner(history.owners.size() + 1);  // The last is nobody.
  for (size_t i = 0; i < accounts.size(); ++i) {
    const Gpu& gpu = history.gpus[i];
    const GpuAccount& account = accounts[i];
    totals.Add(account.usage);
    busy.Add(account.busy);
    watts.Add(account.watts);
    if (!gpu[Measure::kEnergy] && !gpu[Measure::kPower]) totals.unmetered_gpu_hours += account.usage.gpu_hours;
    for (const SetAside& aside : gpu.set_aside) totals.samples_set_aside += aside.samples;
    regions.Add(gpu.region, "", account.usage);
    models.Add(gpu.model, "", account.usage);
    for (const auto& [owner, usage] : account.by_owner)
      (owner == kNobody ? by_owner.back() : by_owner[owner]).Add(usage);
  }
  const Owner nobody;
  for (size_t i = 0; i < by_owner.size(); ++i) {
    const Owner& owner = i < history.owners.size() ? history.owners[i] : nobody;
    tenants.Add(owner.tenant, "", by_owner[i]);
    jobs.Add(owner.job, owner.tenant, by_owner[i]);
  }
  totals.mean_utilization_percent = 100 * busy.value();
  totals.mean_power_watts = watts.value();
  totals.currency = prices.currency;
  UsageReport report = {totals, {tenants.Sorted(), jobs.Sorted(), regions.Sorted(), models.Sorted()}};
  const auto lacks_price = [&](const UsageRow& model) {
    return std::ranges::none_of(prices.gpu_hour_by_model,
                                [&](const auto& price) { return catalogue::HasWords(model.name, price.first); });
  };
  if (prices.is_assumed && std::ranges::any_of(report.By(Dimension::kModel), lacks_price)) {
    report.totals.assumed_gpu_hour_price = prices.gpu_hour;
  }
  return report;
}

}  // namespace kiln::doctor

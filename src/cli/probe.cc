#include "probe/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "agent/sampler.h"
#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "catalogue/signals.h"
#include "cli/agent_flags.h"
#include "cli/card_flags.h"
#include "cli/command.h"
#include "cli/energy_meter.h"
#include "cli/probe_results.h"
#include "cli/result_store.h"
#include "cli/terminal.h"
#include "probe/names.h"

namespace kiln::cli {
namespace {

constexpr unsigned kQuietPercentMax = 5;

struct ProbedCard {
  probe::CudaCard cuda;
  std::optional<unsigned> index;  // NVML's; a MIG slice has none.
  std::string uuid;
  std::string model;

  std::string gpu() const { return index ? std::to_string(*index) : ""; }
  std::string title() const { return index ? "GPU " + gpu() : uuid; }
};

// A slice keeps CUDA's name and gets no index, so that it is never compared with whole cards.
ProbedCard NameCard(const gpu::Nvml& nvml, const probe::CudaCard& cuda) {
  const bool is_slice = cuda.model.find(" MIG ") != std::string::npos;
  ProbedCard card = {.cuda = cuda, .uuid = (is_slice ? "MIG-" : "GPU-") + cuda.uuid, .model = cuda.model};
  for (unsigned index = 0, count = nvml.CardCount(); index < count; ++index) {
    nvmlDevice_t handle = nullptr;
    if (nvml.get_handle_by_index(index, &handle) != NVML_SUCCESS) continue;
    const gpu::CardIdentity identity = nvml.Identify(index, handle);
    if (identity.uuid == card.uuid) return {cuda, index, identity.uuid, identity.model};
  }
  return card;
}

std::vector<ProbedCard> CardsToProbe(const Arguments& arguments, const gpu::Nvml& nvml) {
  std::vector<ProbedCard> cards;
  std::vector<std::string> unmatched = arguments.List("gpu");
  for (const probe::CudaCard& cuda : probe::ListCudaCards()) {
    const ProbedCard card = NameCard(nvml, cuda);
    if (IsChosen(arguments, card.gpu(), card.uuid)) cards.push_back(card);
    std::erase_if(unmatched, [&](const std::string& name) { return name == card.gpu() || name == card.uuid; });
  }
  if (!unmatched.empty()) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("--gpu: CUDA shows no GPU '{}'; see nvidia-smi -L and CUDA_VISIBLE_DEVICES", unmatched[0]));
  }
  std::ranges::stable_sort(cards, {}, &ProbedCard::index);
  return cards;
}

Measured ProbeCard(const std::shared_ptr<const gpu::Nvml>& nvml, const ProbedCard& card, agent::LabelMap labels) {
  if (nvmlUtilization_t percent = {}; card.index &&
                                      nvml->get_utilization_rates(nvml->Card(*card.index), &percent) == NVML_SUCCESS &&
                                      percent.gpu > kQuietPercentMax) {
    PrintMessage(fmt::format("{} is {}% busy, which lowers the results", card.title(), percent.gpu));
  }
  const EnergyMeter meter(nvml, card.index ? std::vector{*card.index} : std::vector<unsigned>());
  const Stopwatch stopwatch;
  const probe::Ceilings ceilings = probe::MeasureCeilings(card.cuda);

  labels.emplace(catalogue::kGpuLabel, card.gpu());
  labels.emplace(catalogue::kUuidLabel, card.uuid);
  labels.emplace(catalogue::kModelLabel, card.model);
  labels.emplace(catalogue::kDriverLabel, nvml->DriverVersion());
  Measured measured = {std::move(labels), Env::System().NowMs()};
  measured.values.emplace_back(probe::kMemoryReadSeries, ceilings.memory_read_bytes_per_second);
  measured.values.emplace_back(probe::kToDeviceSeries, ceilings.to_device_bytes_per_second);
  measured.values.emplace_back(probe::kToHostSeries, ceilings.to_host_bytes_per_second);
  measured.values.emplace_back(probe::kFp32Series, ceilings.fp32_flops);
  measured.values.emplace_back(probe::kTensorSeries, ceilings.tensor_flops);
  measured.values.emplace_back(probe::kLaunchSeries, ceilings.launch_seconds);
  measured.values.emplace_back(probe::kDurationSeries, stopwatch.Seconds());
  if (const std::optional<double> joules = meter.Joules()) measured.values.emplace_back(probe::kEnergySeries, *joules);
  return measured;
}

int Probe(const Arguments& arguments) {
  QuietLog();
  const bool is_json = arguments.Choice("format", {"table", "json"}) == "json";
  const agent::LabelMap labels = agent::WithHostname(LabelsOf(arguments));
  const std::shared_ptr<const gpu::Nvml> nvml = gpu::Nvml::Open();
  const std::vector<ProbedCard> cards = CardsToProbe(arguments, *nvml);
  ResultStore store(arguments);

  std::vector<Measured> results;
  for (const ProbedCard& card : cards) {
    try {
      results.push_back(ProbeCard(nvml, card, labels));
    } catch (const Error& error) {
      PrintMessage(fmt::format("{}: {}", card.title(), error.what()));
    }
  }
  for (const Measured& measured : results) store.Write(measured.ToBatch());
  const bool is_stored = store.Finish();
  PrintResult(is_json ? ProbeJson(results) : ProbeTable(results));
  return is_stored && results.size() == cards.size() ? kExitDone : kExitFailed;
}

}  // namespace

Command ProbeCommand() {
  Command command = {
      .name = "probe",
      .summary = "Measure this machine's GPUs in a few seconds each, and store the results",
      .details = "Without --url or --data, the results are only printed.",
      .flags = ResultStoreFlags(),
      .run = Probe,
  };
  command.flags.push_back(CardsFlag("to measure"));
  command.flags.push_back(LabelFlag());
  command.flags.push_back({"format", "table|json", "How the results are printed", "table"});
  return command;
}

}  // namespace kiln::cli

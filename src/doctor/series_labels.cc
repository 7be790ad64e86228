#include "doctor/series_labels.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

namespace kiln::doctor {
namespace {

using Labels = std::span<const Label>;
template <size_t kCount>
using Names = std::array<std::string_view, kCount>;

constexpr std::string_view kExported = "exported_";

constexpr Names<3> kUuidLabels = {"UUID", "uuid", "gpu_uuid"};
constexpr Names<2> kSerialLabels = {"DCGM_FI_DEV_SERIAL", "serial_number"};
constexpr Names<6> kIndexLabels = {"gpu", "gpu_id", "index", "gpu_index", "minor_number", "device"};
constexpr Names<1> kBusLabels = {"pci_bus_id"};
// Kubernetes's names of the node come first, since an exporter in a pod takes the pod's name for the host's.
constexpr Names<8> kHostLabels = {"node",     "kubernetes_node", "node_name", "nodename",
                                  "Hostname", "hostname",        "host",      "instance"};
constexpr Names<6> kModelLabels = {"modelName", "card_model", "gpu_model", "model", "gpu_name", "name"};
constexpr Names<2> kDriverLabels = {"DCGM_FI_DRIVER_VERSION", "driver_version"};
constexpr Names<2> kSliceLabels = {"GPU_I_ID", "gpu_partition_id"};
constexpr Names<2> kCodeLabels = {"xid", "err_code"};
constexpr Names<6> kOtherLabels = {"GPU_I_PROFILE", "pod", "pod_name", "pod_uid", "container", "job"};

std::string_view PlainValue(Labels labels, std::string_view name) {
  const auto found = std::ranges::find(labels, name, &Label::name);
  return found == labels.end() ? std::string_view() : found->value;
}

// A scrape renames an exporter's label where it has one of that name itself.
Label ExportersLabel(Labels labels, std::string_view name) {
  const auto renamed = std::ranges::find_if(labels, [&](const Label& label) {
    return label.name.starts_with(kExported) && label.name.substr(kExported.size()) == name;
  });
  return renamed != labels.end() ? *renamed : Label{name, PlainValue(labels, name)};
}

template <typename List, typename Accepts>
Label FirstLabel(Labels labels, const List& names, Accepts&& accepts) {
  for (const std::string_view name : names) {
    if (const Label label = ExportersLabel(labels, name); !label.value.empty() && accepts(label)) return label;
  }
  return {};
}

bool IsZeros(std::string_view text) { return text.find_first_not_of("0-") == std::string::npos; }

bool IsFilledIn(const Label& label) {
  const std::string text = absl::AsciiStrToLower(label.value);
  return text != "n/a" && text != "[n/a]" && text != "na" && text != "none" && text != "unknown" && !IsZeros(text);
}

template <typename List>
Label FirstLabel(Labels labels, const List& names) {
  return FirstLabel(labels, names, [](const Label& label) { return label.value == "0" || IsFilledIn(label); });
}

bool IsAnExporter(std::string_view name) {
  return absl::StrContainsIgnoreCase(name, "dcgm") || absl::StrContainsIgnoreCase(name, "exporter") ||
         absl::StrContainsIgnoreCase(name, "kiln-agent");
}

std::string_view HostIn(const Label& label) {
  static const RE2 with_port(R"((.+):\d+)");
  std::string_view host = label.value;
  if (label.name.ends_with("instance")) RE2::FullMatch(label.value, with_port, &host);
  return host;
}

Label HostLabel(Labels labels) {
  const Label reliable = FirstLabel(labels, kHostLabels, [](const Label& label) {
    return IsFilledIn(label) && !IsAnExporter(label.value) && !label.value.starts_with("localhost");
  });
  if (!reliable.value.empty()) return reliable;
  // Each port of a tunnel is another host.
  return FirstLabel(labels, Names<3>{"instance", "Hostname", "hostname"});
}

// "3g.40gb" is three sevenths of a card.
float WeightOfProfile(std::string_view profile) {
  static const RE2 compute_slices(R"((\d)g\.)");
  int slices = 1;
  RE2::PartialMatch(profile, compute_slices, &slices);
  return static_cast<float>(std::clamp(slices, 1, 7)) / 7;
}

// The operators that run distributed training name a job's pods by role and rank.
std::string_view JobOfPod(std::string_view pod) {
  static const RE2 with_rank(R"((.+?)-(?:worker|master|chief|launcher|rank|node|trainer)-?\d+(?:-\d+)?(?:-\w{5})?)");
  std::string_view job = pod;
  RE2::FullMatch(pod, with_rank, &job);
  return job;
}

}  // namespace

LabelReader::LabelReader(const OwnerLabels& owner_labels) : owner_labels_(owner_labels) {
  const auto add = [this](const auto&... lists) {
    (std::ranges::for_each(lists, [this](std::string_view name) { names_.emplace(name); }), ...);
  };
  add(kUuidLabels, kSerialLabels, kIndexLabels, kBusLabels, kHostLabels, kModelLabels, kDriverLabels, kSliceLabels,
      kCodeLabels, kOtherLabels, Names<1>{"namespace"}, owner_labels.tenant, owner_labels.job, owner_labels.region);
}

bool LabelReader::Reads(std::string_view name) const { return names_.contains(absl::StripPrefix(name, kExported)); }

bool LabelReader::SplitsHosts(std::string_view name) const {
  name = absl::StripPrefix(name, kExported);
  const auto is_in = [&](const auto&... lists) { return ((std::ranges::count(lists, name) > 0) || ...); };
  return !is_in(kHostLabels, kDriverLabels, owner_labels_.region, Names<2>{"modelName", "card_model"});
}

void LabelReader::Survey(Labels labels) {
  if (!PlainValue(labels, "exported_namespace").empty() || !PlainValue(labels, "exported_pod").empty()) {
    exporter_namespaces_.emplace(PlainValue(labels, "namespace"));
  }
}

Owner LabelReader::OwnerOf(Labels labels) const {
  const bool runs_there =
      IsAnExporter(PlainValue(labels, "pod")) || IsAnExporter(PlainValue(labels, "container")) ||
      (!PlainValue(labels, "namespace").empty() && exporter_namespaces_.contains(PlainValue(labels, "namespace")));
  const auto is_users = [&](const Label& label) {
    return IsFilledIn(label) && !(runs_there && (label.name == "namespace" || label.name.starts_with("pod")));
  };
  Owner owner = {.tenant = std::string(FirstLabel(labels, owner_labels_.tenant, is_users).value),
                 .job = std::string(FirstLabel(labels, owner_labels_.job, is_users).value),
                 .pod = std::string(FirstLabel(labels, Names<3>{"pod", "pod_name", "pod_uid"}, is_users).value)};
  if (owner.job.empty()) owner.job = JobOfPod(owner.pod);
  // Beside `instance`, a plain `job` is the scrape's.
  const Label job = ExportersLabel(labels, "job");
  const bool is_scrapes = job.name == "job" && !PlainValue(labels, "instance").empty();
  if (owner.job.empty() && !is_scrapes && !IsAnExporter(job.value)) owner.job = job.value;
  return owner;
}

Sighting LabelReader::Read(Labels labels) const {
  const Label uuid = FirstLabel(labels, kUuidLabels, [](const Label& label) {
    return (IsFilledIn(label) || IsZeros(label.value)) && !label.value.starts_with("MIG-");
  });
  const Label serial = FirstLabel(labels, kSerialLabels, IsFilledIn);
  const Label host = HostLabel(labels);
  const Label index = FirstLabel(labels, kIndexLabels);
  const Label bus = FirstLabel(labels, kBusLabels);
  const Label slice = FirstLabel(labels, kSliceLabels);
  // `name` is the model only in nvidia_gpu_exporter's series.
  const auto is_model = [&](const Label& label) { return label.name != "name" || uuid.name == "uuid"; };

  Sighting sighting = {.uuid = std::string(uuid.value),
                       .host = std::string(host.value.starts_with("localhost") ? host.value : HostIn(host)),
                       .index = std::string(absl::StripPrefix(index.value, "nvidia")),
                       .bus = absl::AsciiStrToLower(bus.value),
                       .model = std::string(FirstLabel(labels, kModelLabels, is_model).value),
                       .driver = std::string(FirstLabel(labels, kDriverLabels).value),
                       .region = std::string(FirstLabel(labels, owner_labels_.region).value),
                       .slice = std::string(slice.value),
                       .owner = OwnerOf(labels)};
  // Each of AMD's partitions has a UUID of its own.
  const bool is_partition = slice.name.ends_with("gpu_partition_id");
  const Label key = !serial.value.empty() && (is_partition || uuid.value.empty()) ? serial : uuid;
  sighting.card_key = absl::StripPrefix(absl::AsciiStrToLower(key.value), "gpu-");
  // A placeholder is the same for every card, so it can only stand in for an index.
  const bool is_placeholder = !key.value.empty() && IsZeros(sighting.card_key);
  if (is_placeholder) sighting.card_key = key.name == "uuid" || index.value.empty() ? "of " + sighting.host : "";
  if (!slice.value.empty()) {
    sighting.slice_weight = is_partition ? 1 : WeightOfProfile(ExportersLabel(labels, "GPU_I_PROFILE").value);
  }
  if (!absl::SimpleAtoi(FirstLabel(labels, kCodeLabels).value, &sighting.xid)) sighting.xid = 0;

  for (const Label& label :
       key.value.empty() || is_placeholder ? std::vector{host, index.value.empty() ? bus : index} : std::vector{key}) {
    if (!label.value.empty()) sighting.address.emplace_back(label.name, label.value);
  }
  return sighting;
}

}  // namespace kiln::doctor

#include "agent/owners.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <optional>
#include <utility>

#include "catalogue/signals.h"
#include "ingest/text.h"

namespace kiln::agent {
namespace {

const std::string kJob(catalogue::kJobLabel);
const std::string kPodUid(catalogue::kPodUidLabel);
const std::string kPod(catalogue::kPodLabel);
const std::string kNamespace(catalogue::kNamespaceLabel);
const std::string kContainer(catalogue::kContainerLabel);

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// "podUID" under cgroupfs, or "kubepods-burstable-podUID.slice" with `_` for `-` under systemd.
std::optional<std::string> PodUidIn(std::string_view folder) {
  const size_t at = folder.rfind("pod");
  if (at == std::string_view::npos || (at > 0 && folder[at - 1] != '-')) return std::nullopt;
  std::string uid(folder.substr(at + 3));
  uid.resize(std::min(uid.size(), uid.find(".slice")));
  std::ranges::replace(uid, '_', '-');
  std::string digits = uid;
  std::erase(digits, '-');
  return IsHex(digits, 32) ? std::optional(uid) : std::nullopt;
}

// "ID", "cri-containerd-ID.scope", "crio-ID" or "….slice:cri-containerd:ID".
std::optional<std::string> ContainerIdIn(std::string_view folder) {
  absl::ConsumeSuffix(&folder, ".scope");
  folder.remove_prefix(folder.find_last_of("-:") + 1);
  return IsHex(folder, 64) ? std::optional<std::string>(folder) : std::nullopt;
}

// Empty if the file cannot be read, as when its process has just ended.
std::string ReadProcFile(const std::filesystem::path& host_root, unsigned pid, std::string_view name) {
  std::ifstream file(host_root / "proc" / std::to_string(pid) / name);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

// Those that can be labels.
std::vector<std::string> NamesIn(const std::filesystem::path& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    if (std::string name = entry->path().filename(); ingest::IsUtf8(name)) names.push_back(std::move(name));
  }
  return names;
}

// The kubelet keeps logs as containers/POD_NAMESPACE_CONTAINER-ID.log and under pods/NAMESPACE_POD_UID/CONTAINER. None
// of those names can hold a `_`.
LabelMap PodNames(const std::filesystem::path& logs, const CgroupOwner& owner) {
  const std::string log_ending = "-" + owner.container_id + ".log";
  for (const std::string& name : NamesIn(logs / "containers")) {
    if (!name.ends_with(log_ending)) continue;
    const std::vector<std::string> parts = absl::StrSplit(absl::StripSuffix(name, log_ending), '_');
    if (parts.size() == 3) return {{kPod, parts[0]}, {kNamespace, parts[1]}, {kContainer, parts[2]}};
  }
  for (const std::string& name : NamesIn(logs / "pods")) {
    const std::vector<std::string> parts = absl::StrSplit(name, '_');
    if (parts.size() != 3 || parts[2] != owner.pod_uid) continue;
    LabelMap names = {{kNamespace, parts[0]}, {kPod, parts[1]}};
    if (const auto containers = NamesIn(logs / "pods" / name); containers.size() == 1)
      names[kContainer] = containers[0];
    return names;
  }
  return {};
}

// The list may grow between asking for its length and asking for it.
template <typename Info, typename Function>
nvmlReturn_t ListProcesses(const Function& list, nvmlDevice_t device, std::map<unsigned, unsigned long long>& bytes) {
  std::vector<Info> infos(32);
  for (int attempt = 0; attempt < 4; ++attempt) {
    auto count = static_cast<unsigned>(infos.size());
    const nvmlReturn_t status = list(device, &count, infos.data());
    if (status == NVML_SUCCESS) {
      for (size_t i = 0; i < count && i < infos.size(); ++i) bytes[infos[i].pid] = infos[i].usedGpuMemory;
    }
    if (status != NVML_ERROR_INSUFFICIENT_SIZE) return status;
    infos.resize(2 * size_t{count});
  }
  return NVML_ERROR_INSUFFICIENT_SIZE;
}

}  // namespace

CgroupOwner ParseCgroups(std::string_view cgroups) {
  CgroupOwner owner;
  for (const std::string_view line : absl::StrSplit(cgroups, '\n')) {
    bool is_under_slurm = false;
    bool is_under_pod = false;
    for (std::string_view folder : absl::StrSplit(line, '/')) {
      if (std::optional<std::string> uid = PodUidIn(folder)) {
        owner.pod_uid = std::move(*uid);
        is_under_pod = true;
      }
      if (std::optional<std::string> id = ContainerIdIn(folder); id && std::exchange(is_under_pod, false)) {
        owner.container_id = std::move(*id);
      }
      is_under_slurm |= absl::StrContains(folder, "slurm");
      if (is_under_slurm && absl::ConsumePrefix(&folder, "job_") && !folder.empty() &&
          std::ranges::all_of(folder, absl::ascii_isdigit)) {
        owner.slurm_job = folder;
      }
    }
  }
  return owner;
}

LabelMap FindOwner(const std::filesystem::path& host_root, unsigned pid) {
  const CgroupOwner owner = ParseCgroups(ReadProcFile(host_root, pid, "cgroup"));
  LabelMap labels;
  if (!owner.pod_uid.empty()) {
    labels = PodNames(host_root / "var/log", owner);
    labels[kPodUid] = owner.pod_uid;
  }
  if (!owner.slurm_job.empty()) labels[kJob] = owner.slurm_job;
  return labels;
}

Processes::Processes(const gpu::Nvml& nvml, std::vector<nvmlDevice_t> devices, LabelMap labels,
                     std::filesystem::path host_root)
    : nvml_(nvml),
      devices_(std::move(devices)),
      labels_(std::move(labels)),
      host_root_(std::move(host_root)),
      label_key_(LabelKeyOf(labels_)) {}

nvmlReturn_t Processes::List(std::map<unsigned, unsigned long long>& bytes_by_pid) const {
  for (nvmlDevice_t device : devices_) {
    nvmlReturn_t status = ListProcesses<nvmlProcessInfo_t>(nvml_.get_compute_processes, device, bytes_by_pid);
    if (status == NVML_ERROR_FUNCTION_NOT_FOUND) {
      status = ListProcesses<nvmlProcessInfo_v1_t>(nvml_.get_compute_processes_v1, device, bytes_by_pid);
    }
    if (status != NVML_SUCCESS) return status;
    ListProcesses<nvmlProcessInfo_t>(nvml_.get_graphics_processes, device, bytes_by_pid);
  }
  return NVML_SUCCESS;
}

Processes::Process Processes::Identify(unsigned pid) const {
  Process process{.owner = FindOwner(host_root_, pid)};
  LabelMap labels = process.owner;
  labels.emplace(catalogue::kPidLabel, std::to_string(pid));
  // The kernel cuts a name after 15 bytes, even within a character.
  std::string name(absl::StripSuffix(ReadProcFile(host_root_, pid, "comm"), "\n"));
  while (!ingest::IsUtf8(name)) name.pop_back();
  labels.emplace(catalogue::kProcessLabel, std::move(name));
  process.label_key = LabelKeyOf(labels_, std::move(labels));
  return process;
}

nvmlReturn_t Processes::Read() {
  std::map<unsigned, unsigned long long> bytes_by_pid;
  const nvmlReturn_t status = List(bytes_by_pid);
  std::erase_if(processes_, [&](const auto& known) { return !bytes_by_pid.contains(known.first); });
  std::optional<LabelMap> shared;
  for (const auto& [pid, bytes] : bytes_by_pid) {
    Process& process = processes_[pid];
    // A process may yet be adopted by a job, and a pod's logs may yet appear.
    if (!process.owner.contains(kJob) && !process.owner.contains(kPod)) process = Identify(pid);
    process.bytes = bytes;
    if (process.owner.empty()) continue;
    if (!shared) shared = process.owner;
    std::erase_if(*shared,
                  [&](const auto& label) { return std::ranges::find(process.owner, label) == process.owner.end(); });
  }
  const bool has_one_owner = shared && (shared->contains(kJob) || shared->contains(kPodUid));
  label_key_ = LabelKeyOf(labels_, has_one_owner ? *shared : LabelMap());
  return status;
}

void Processes::AddGroups(bool is_fresh, std::vector<Group>& groups) const {
  for (const auto& [pid, process] : processes_) {
    if (process.bytes == ULLONG_MAX) continue;
    groups.push_back(
        {process.label_key, {{catalogue::kProcessMemoryMetric, static_cast<double>(process.bytes), is_fresh}}});
  }
}

}  // namespace kiln::agent

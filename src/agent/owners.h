#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/series.h"

// Who runs on a card: Slurm's jobs and Kubernetes's pods, as the kernel's cgroups tell them.
namespace kiln::agent {

// A part that the cgroups do not name is empty.
struct CgroupOwner {
  std::string slurm_job;
  std::string pod_uid;
  std::string container_id;

  bool operator==(const CgroupOwner&) const = default;
};
// `cgroups` is the text of /proc/PID/cgroup, of either version.
CgroupOwner ParseCgroups(std::string_view cgroups);

// The owner's labels of a process, as far as they can be read under `host_root`.
LabelMap FindOwner(const std::filesystem::path& host_root, unsigned pid);

// The processes of a card, or of a GPU instance. Not thread-safe.
class Processes {
 public:
  // Borrows `nvml`. A GPU instance has a device for each of its compute instances. `labels` are theirs.
  Processes(const gpu::Nvml& nvml, std::vector<nvmlDevice_t> devices, LabelMap labels, std::filesystem::path host_root);

  // After a failure there are none.
  nvmlReturn_t Read();

  // `labels`, and the owner's if all processes that have one belong to the same job or pod.
  const std::string& label_key() const { return label_key_; }
  // A group for the memory of each.
  void AddGroups(bool is_fresh, std::vector<Group>& groups) const;

 private:
  struct Process {
    LabelMap owner;
    std::string label_key;
    unsigned long long bytes = 0;
  };

  nvmlReturn_t List(std::map<unsigned, unsigned long long>& bytes_by_pid) const;
  Process Identify(unsigned pid) const;

  const gpu::Nvml& nvml_;
  const std::vector<nvmlDevice_t> devices_;
  const LabelMap labels_;
  const std::filesystem::path host_root_;
  std::map<unsigned, Process> processes_;
  std::string label_key_;
};

}  // namespace kiln::agent

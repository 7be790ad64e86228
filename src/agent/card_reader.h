#pragma once

#include <chrono>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "agent/owners.h"
#include "agent/sampler.h"
#include "agent/series.h"

namespace kiln::agent {

// All that is known of a card at one time.
struct CardReport {
  int64_t time_ms = 0;
  std::string_view fault;  // A constant: why the card gives no readings. Empty if it does.
  std::vector<Group> groups;
};

// Reads one card, each field as often as its cost allows. Any call may hang with the card. Not thread-safe.
class CardReader {
 public:
  // Borrows `nvml` and `options`. Makes no call yet.
  CardReader(const gpu::Nvml& nvml, unsigned index, const SamplerOptions& options);
  CardReader(const CardReader&) = delete;
  CardReader& operator=(const CardReader&) = delete;

  // Finds out which card it is, unless that is known. True if labels() has changed.
  bool Identify();
  const LabelMap& labels() const { return labels_; }

  // After Identify. `time_ms` is the start of the present interval.
  CardReport Read(int64_t time_ms);

 private:
  struct Instance {
    unsigned id = 0;
    std::string profile;
    std::vector<nvmlDevice_t> devices;  // One for each compute instance.

    bool operator==(const Instance&) const = default;
  };

  // The card, or one of its GPU instances.
  struct Part {
    Processes processes;
    bool has_fresh_processes = false;
  };

  struct Task {
    Field field;
    Part* part = nullptr;
    Values values;
    nvmlReturn_t status = NVML_SUCCESS;
    bool has_warned = false;
    uint64_t readings = 0;
    double cost_ms = 0;
    int64_t period_ms = 0;
    int64_t last_ms = 0;

    bool is_refused() const;
    int64_t due_ms() const { return readings == 0 ? INT64_MIN : last_ms + period_ms; }
  };

  std::vector<Instance> ListInstances() const;
  std::string ProfileOf(nvmlDevice_t instance) const;
  void MakeTasks();
  void AddPart(std::vector<nvmlDevice_t> devices, LabelMap labels, std::vector<Field> fields);
  void RunDueTasks(int64_t time_ms);
  void Run(Task& task, int64_t time_ms);
  void Plan();
  nvmlReturn_t Health() const;
  std::vector<Group> TakeGroups();

  const gpu::Nvml& nvml_;
  const unsigned index_;
  const SamplerOptions& options_;
  nvmlDevice_t card_ = nullptr;
  LabelMap labels_;
  bool has_uuid_ = false;

  nvmlReturn_t failure_ = NVML_SUCCESS;
  std::chrono::steady_clock::time_point retry_at_;  // After a failure.

  std::vector<Instance> instances_;
  bool have_instances_changed_ = false;
  std::list<Part> parts_;
  std::vector<Task> tasks_;  // Empty after a failure.
};

}  // namespace kiln::agent

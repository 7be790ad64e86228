#include "agent/card_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "agent/schedule.h"
#include "base/log.h"
#include "base/time.h"
#include "catalogue/signals.h"

namespace kiln::agent {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::seconds kRetryTime{1};
constexpr int64_t kRefusedPeriodMs = 30 * kSecondMs;
constexpr int64_t kProcessesPeriodMs = kSecondMs;
constexpr int64_t kInstancesPeriodMs = 2 * kSecondMs;
constexpr double kProcessesWeight = 2;
constexpr uint64_t kCostReadingsMax = 16;  // The cost is about the mean of so many.

bool IsAbsence(nvmlReturn_t status) {
  return status == NVML_ERROR_NOT_SUPPORTED || status == NVML_ERROR_FUNCTION_NOT_FOUND ||
         status == NVML_ERROR_INVALID_ARGUMENT;
}

std::string_view FaultOf(nvmlReturn_t failure) {
  if (failure == NVML_ERROR_GPU_IS_LOST) return "lost";
  return failure == NVML_ERROR_NO_PERMISSION ? "no_permission" : "failed";
}

}  // namespace

bool CardReader::Task::is_refused() const { return IsAbsence(status) || status == NVML_ERROR_NO_PERMISSION; }

CardReader::CardReader(const gpu::Nvml& nvml, unsigned index, const SamplerOptions& options)
    : nvml_(nvml), index_(index), options_(options), labels_(options.labels) {
  labels_.emplace(catalogue::kGpuLabel, std::to_string(index));
}

bool CardReader::Identify() {
  if (!tasks_.empty() || steady_clock::now() < retry_at_) return false;
  failure_ = nvml_.get_handle_by_index(index_, &card_);
  if (failure_ != NVML_SUCCESS) {
    retry_at_ = steady_clock::now() + kRetryTime;
    return false;
  }
  if (has_uuid_) return false;
  const gpu::CardIdentity identity = nvml_.Identify(index_, card_);
  has_uuid_ = !identity.uuid.empty();
  for (const auto& [name, value] : {std::pair(catalogue::kUuidLabel, identity.uuid),
                                    {catalogue::kBusLabel, identity.bus_id},
                                    {catalogue::kDeviceLabel, identity.device},
                                    {catalogue::kModelLabel, identity.model},
                                    {catalogue::kDriverLabel, nvml_.DriverVersion()}}) {
    labels_[std::string(name)] = value;
  }
  return true;
}

// Its name ends as "MIG 3g.40gb", or as "MIG 1c.3g.40gb" if it is a part of its GPU instance.
std::string CardReader::ProfileOf(nvmlDevice_t instance) const {
  constexpr std::string_view kMark = "MIG ";
  const std::string name = nvml_.Identify(index_, instance).model;
  if (const size_t at = name.rfind(kMark); at != std::string::npos) {
    const size_t compute = name.find("c.", at);
    return name.substr(compute == std::string::npos ? at + kMark.size() : compute + 2);
  }
  nvmlDeviceAttributes_t attributes{};
  if (nvml_.get_attributes(instance, &attributes) != NVML_SUCCESS) return "";
  return fmt::format("{}g.{}gb", attributes.gpuInstanceSliceCount, (attributes.memorySizeMB + 1023) / 1024);
}

std::vector<CardReader::Instance> CardReader::ListInstances() const {
  std::vector<Instance> instances;
  unsigned mode = NVML_DEVICE_MIG_DISABLE;
  unsigned pending_mode = 0;
  unsigned places = 0;
  if (nvml_.get_mig_mode(card_, &mode, &pending_mode) != NVML_SUCCESS || mode != NVML_DEVICE_MIG_ENABLE ||
      nvml_.get_max_mig_device_count(card_, &places) != NVML_SUCCESS) {
    return instances;
  }
  for (unsigned place = 0; place < places; ++place) {
    nvmlDevice_t device = nullptr;
    unsigned id = 0;
    if (nvml_.get_mig_device_handle_by_index(card_, place, &device) != NVML_SUCCESS ||
        nvml_.get_gpu_instance_id(device, &id) != NVML_SUCCESS) {
      continue;
    }
    auto instance = std::ranges::find(instances, id, &Instance::id);
    if (instance == instances.end()) instance = instances.insert(instance, {id, ProfileOf(device)});
    instance->devices.push_back(device);
  }
  return instances;
}

void CardReader::AddPart(std::vector<nvmlDevice_t> devices, LabelMap labels, std::vector<Field> fields) {
  const bool has_processes = options_.finds_owners && !devices.empty();
  Part& part = parts_.emplace_back(Part{{nvml_, std::move(devices), std::move(labels), options_.host_root}});
  if (has_processes) {
    tasks_.push_back({{"processes", kProcessesPeriodMs, kProcessesWeight,
                       [&part](Values&) {
                         part.has_fresh_processes = true;
                         return part.processes.Read();
                       }},
                      &part});
  }
  for (Field& field : fields) tasks_.push_back({std::move(field), &part});
}

void CardReader::MakeTasks() {
  tasks_.clear();
  parts_.clear();
  instances_ = ListInstances();
  have_instances_changed_ = false;
  const bool is_split = !instances_.empty();
  std::vector<Field> fields = CardFields(nvml_, card_, is_split);
  fields.push_back({"MIG instances", kInstancesPeriodMs, 1, [this](Values&) {
                      have_instances_changed_ = ListInstances() != instances_;
                      return NVML_SUCCESS;
                    }});
  AddPart(is_split ? std::vector<nvmlDevice_t>() : std::vector{card_}, labels_, std::move(fields));
  for (const Instance& instance : instances_) {
    LabelMap labels = labels_;
    labels.emplace(catalogue::kInstanceLabel, std::to_string(instance.id));
    labels.emplace(catalogue::kProfileLabel, instance.profile);
    AddPart(instance.devices, std::move(labels), InstanceFields(nvml_, card_, instance.id, instance.devices.front()));
  }
}

void CardReader::Run(Task& task, int64_t time_ms) {
  Values values;
  const std::chrono::nanoseconds start = WorkClock();
  const nvmlReturn_t status = task.field.read(values);
  const double cost_ms = std::chrono::duration<double, std::milli>(WorkClock() - start).count();
  // The first call also pays for NVML's setting up, so it is not counted.
  if (task.readings > 0) task.cost_ms += (cost_ms - task.cost_ms) / std::min(task.readings, kCostReadingsMax);
  ++task.readings;
  task.last_ms = time_ms;
  task.status = status == NVML_ERROR_NOT_READY ? NVML_SUCCESS : status;
  if (status != NVML_ERROR_NOT_READY) task.values = std::move(values);
}

// Those of every interval come first. The others then have the first half of the interval, the longest overdue first,
// which also spreads them out.
void CardReader::RunDueTasks(int64_t time_ms) {
  const auto deadline = steady_clock::now() + std::chrono::milliseconds(options_.interval_ms / 2);
  std::vector<Task*> due;
  for (Task& task : tasks_) {
    if (task.due_ms() <= time_ms || task.last_ms > time_ms) due.push_back(&task);  // The clock may be set back.
  }
  const auto can_wait = [](const Task* task) { return task->field.wanted_period_ms > 0; };
  std::ranges::stable_sort(due, {}, [&](const Task* task) { return std::pair(can_wait(task), task->due_ms()); });
  for (Task* task : due) {
    Run(*task, time_ms);
    if (task->status == NVML_ERROR_GPU_IS_LOST || (can_wait(task) && steady_clock::now() >= deadline)) break;
  }
}

void CardReader::Plan() {
  std::vector<Demand> demands;
  demands.reserve(tasks_.size());
  for (const Task& task : tasks_) {
    demands.push_back(
        {task.is_refused() ? kRefusedPeriodMs : task.field.wanted_period_ms, task.field.weight, task.cost_ms});
  }
  const std::vector<int64_t> periods_ms = PeriodsWithin(options_.core_share, options_.interval_ms, demands);
  for (size_t i = 0; i < tasks_.size(); ++i) tasks_[i].period_ms = periods_ms[i];
}

// A card has failed if any call finds it lost, or if none of the fields of every interval can be had.
nvmlReturn_t CardReader::Health() const {
  nvmlReturn_t failure = NVML_SUCCESS;
  bool answers = false;
  for (const Task& task : tasks_) {
    if (task.status == NVML_ERROR_GPU_IS_LOST) return task.status;
    if (task.field.wanted_period_ms > 0 || IsAbsence(task.status)) continue;
    answers |= task.status == NVML_SUCCESS;
    failure = task.status;
  }
  return answers ? NVML_SUCCESS : failure;
}

std::vector<Group> CardReader::TakeGroups() {
  std::vector<Group> groups;
  for (Part& part : parts_) {
    Values& values = groups.emplace_back(Group{part.processes.label_key()}).values;
    for (Task& task : tasks_) {
      if (task.part != &part) continue;
      values.insert(values.end(), task.values.begin(), task.values.end());
      for (Value& value : task.values) value.is_fresh = false;
    }
    part.processes.AddGroups(std::exchange(part.has_fresh_processes, false), groups);
  }
  return groups;
}

CardReport CardReader::Read(int64_t time_ms) {
  if (failure_ != NVML_SUCCESS) return {time_ms, FaultOf(failure_)};
  if (tasks_.empty() || have_instances_changed_) MakeTasks();
  RunDueTasks(time_ms);
  failure_ = Health();
  if (failure_ != NVML_SUCCESS) {
    tasks_.clear();
    retry_at_ = steady_clock::now() + kRetryTime;
    return {time_ms, FaultOf(failure_)};
  }
  for (Task& task : tasks_) {
    if (task.status != NVML_SUCCESS && !IsAbsence(task.status) && !std::exchange(task.has_warned, true)) {
      LogWarning(fmt::format("GPU {}: cannot read {}: {}", index_, task.field.name, nvml_.Describe(task.status)));
    }
  }
  Plan();
  return {time_ms, "", TakeGroups()};
}

}  // namespace kiln::agent

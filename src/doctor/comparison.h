#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/doctor.h"

// Sets two selections or periods side by side. docs/reports.md gives the method.
namespace kiln::doctor {

enum class WorkKind : uint8_t { kCounter, kRate, kRuns, kFlops };
inline constexpr auto kWorkKindNames = std::to_array<std::string_view>({"counter", "rate", "runs", "flops"});

struct Side {
  std::string title;  // The selector as it was written.
  Scope scope;
  std::optional<std::vector<Matcher>> work_selector;  // For the series of the work, in place of the scope's.
};

struct ComparisonRequest {
  std::array<Side, 2> sides;
  std::optional<WorkKind> kind;  // By default runs, if both sides have some, and else FLOPs.
  std::string series_title;
  std::vector<Matcher> series;  // Of a counter or a rate.
  Settings settings;
  compute::QueryLimits limits;
};

// What one side did, and what that took. Any figure but `work` and `seconds` may be unknown.
struct Performance {
  std::string title;
  TimeRange times;
  double work = 0;
  double seconds = 0;
  double gpus = kUnknown;
  double gpu_hours = kUnknown;
  double joules = kUnknown;
  double cost = kUnknown;
  double energy_cost = kUnknown;
};

struct Comparison {
  WorkKind kind = WorkKind::kFlops;
  std::string description;  // Ends the sentence "Work is".
  std::array<Performance, 2> sides;
  std::string currency;
  std::vector<std::string> notes;
};

// Thread-safe. Throws kExecution, with the reason, if a side's work cannot be told; and what the source's scans throw.
Comparison Compare(compute::Source& source, const ComparisonRequest& request, ThreadPool& pool);

// The object that `kiln compare --format json` prints, on one line.
std::string ComparisonJson(const Comparison& comparison);

}  // namespace kiln::doctor

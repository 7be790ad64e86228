#pragma once

#include <string>
#include <vector>

#include "doctor/doctor.h"
#include "doctor/headroom.h"
#include "doctor/roofline.h"
#include "doctor/usage.h"

// What follows from a diagnosis beside its findings. docs/reports.md gives the methods.
namespace kiln::doctor {

struct ReportOptions {
  std::string card;           // To estimate each job on, unless it is empty.
  double target_load = 0.8;   // From 0.01 to 1.
  std::vector<Probe> probes;  // From ReadProbes.
};

// Throws kBadInput for a load out of range, or for a card that the catalogue lacks, naming those that it has.
void CheckReportOptions(const ReportOptions& options);

struct Report {
  UsageReport usage;
  std::vector<Roofline> rooflines;
  const catalogue::Card* card = nullptr;  // That of the estimates.
  std::vector<Headroom> headroom;
  double target_load = 0;
};

// Thread-safe. Throws as CheckReportOptions does.
Report MakeReport(const Diagnosis& diagnosis, const Settings& settings, const ReportOptions& options, ThreadPool& pool);

// The object that `kiln doctor --format json` prints, on one line.
std::string ReportJson(const Diagnosis& diagnosis, const Report& report);

}  // namespace kiln::doctor

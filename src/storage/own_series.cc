#include "storage/own_series.h"

#include <algorithm>

#include "model/labels.h"

namespace kiln::storage {
namespace {

constexpr std::string_view kJobLabel = "job";

std::string_view JobIn(std::string_view label_key) {
  std::string_view job;
  ForEachLabel(label_key, [&](const Label& label) {
    if (label.name == kJobLabel) job = label.value;
  });
  return job;
}

}  // namespace

bool OwnSeries::Contains(std::string_view metric, std::string_view label_key) const {
  const auto found = jobs_.find(metric);
  return found != jobs_.end() && found->second.contains(JobIn(label_key));
}

bool OwnSeries::Contains(const OwnSeries& others) const {
  return std::ranges::all_of(others.jobs_, [this](const auto& entry) {
    const auto found = jobs_.find(entry.first);
    return found != jobs_.end() && std::ranges::includes(found->second, entry.second);
  });
}

std::vector<std::vector<Matcher>> OwnSeries::Selectors() const {
  std::vector<std::vector<Matcher>> selectors;
  for (const auto& [metric, jobs] : jobs_) {
    for (const std::string& job : jobs) {
      selectors.push_back({Matcher(std::string(kMetricNameLabel), MatchOp::kEqual, metric),
                           Matcher(std::string(kJobLabel), MatchOp::kEqual, job)});
    }
  }
  return selectors;
}

void OwnSeries::Add(std::string_view metric, std::string_view label_key) {
  jobs_[std::string(metric)].emplace(JobIn(label_key));
}

void OwnSeries::Add(const OwnSeries& others) {
  for (const auto& [metric, jobs] : others.jobs_) jobs_[metric].insert(jobs.begin(), jobs.end());
}

void OwnSeries::AppendTo(std::string& out) const {
  AppendVarint(out, jobs_.size());
  for (const auto& [metric, jobs] : jobs_) {
    AppendString(out, metric);
    AppendVarint(out, jobs.size());
    for (const std::string& job : jobs) AppendString(out, job);
  }
}

OwnSeries OwnSeries::Read(ByteReader& reader) {
  OwnSeries own;
  for (size_t metrics = reader.Count(); metrics > 0; --metrics) {
    auto& jobs = own.jobs_[std::string(reader.String())];
    for (size_t count = reader.Count(); count > 0; --count) jobs.emplace(reader.String());
  }
  return own;
}

void UserShare::Add(const UserShare& other) {
  times.Include(other.times);
  samples += other.samples;
  bytes += other.bytes;
}

uint64_t ProRata(uint64_t bytes, uint64_t part, uint64_t whole) {
  if (part >= whole) return bytes;
  return static_cast<uint64_t>(static_cast<double>(bytes) * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace kiln::storage

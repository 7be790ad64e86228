// Recordings of real cards, which testdata/README.md describes.
#include <absl/strings/str_split.h>

#include <fstream>
#include <set>

#include "doctor/test_clinic.h"
#include "ingest/events.h"
#include "promql/testing/hardware_test.h"
#include "promql/testing/script.h"

namespace kiln::doctor {
namespace {

struct Truth {
  std::string condition;
  std::string line;
  TimeRange times;
};

std::vector<Truth> ReadTruth(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<Truth> spans;
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    spans.push_back({cells[0], line, {std::stoll(cells.end()[-2]), std::stoll(cells.back())}});
  }
  return spans;
}

struct Recording {
  std::filesystem::path samples;
  std::filesystem::path truth;
};
const std::array<Recording, 2> kRecordings = {{
    {"examples/h200_workloads.csv", "src/doctor/testdata/h200_workloads_truth.csv"},
    {"src/doctor/testdata/h200_more.csv.gz", "src/doctor/testdata/h200_more_truth.csv"},
}};

// Of the findings that cover a second or more of the span.
std::set<std::string> KindsIn(const Diagnosis& diagnosis, TimeRange times) {
  std::set<std::string> kinds;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.times.Overlaps({times.min_ms + kSecondMs, times.max_ms - kSecondMs}))
      kinds.emplace(NameOf(finding.verdict.kind));
  }
  return kinds;
}

std::set<std::string> KindsOf(const Truth& span) {
  return span.condition == "healthy" ? std::set<std::string>() : std::set{span.condition};
}

// The right kind; or else nothing but a word that it cannot be told.
void ExpectRightOrSilent(Clinic& clinic, const Truth& span, TimeRange times) {
  clinic.request.scope.range = times;
  const std::set<std::string> kinds = KindsIn(clinic.Examine(), times);
  const auto kind = static_cast<Kind>(std::ranges::find(kKindNames, span.condition) - kKindNames.begin());
  if (!kinds.empty() || !clinic.CannotTell(kind)) {
    EXPECT_EQ(kinds, KindsOf(span)) << span.line;
  }
}

class RecordingTest : public promql::HardwareTest {};
KILN_TEST_ON_EACH_BACK_END(RecordingTest);

TEST_P(RecordingTest, EachSpanHasExactlyItsConditionAloneAndInTheWhole) {
  for (const Recording& recording : kRecordings) {
    Clinic clinic(accelerator());
    ASSERT_TRUE(ingest::DecodeEventFile(recording.samples, {}, *clinic.store).ok());
    clinic.request.settings.min_duration_ms = 5 * kSecondMs;
    const std::vector<Truth> spans = ReadTruth(recording.truth);
    ASSERT_GE(spans.size(), 10);
    clinic.Examine();
    for (const Truth& span : spans) EXPECT_EQ(KindsIn(clinic.diagnosis, span.times), KindsOf(span)) << span.line;
    for (const Truth& span : spans) {
      clinic.request.scope.range = span.times;
      EXPECT_EQ(KindsIn(clinic.Examine(), span.times), KindsOf(span)) << span.line << ", alone";
    }
  }
}

// Each reading stands for a scrape, so the run is as if 75 or 150 times slower, with the default least duration.
TEST(Recordings, ScrapesOfTheDefaultFieldsGiveTheSame) {
  const std::string fields =
      "{__name__=~'DCGM_FI_(DEV_(GPU_UTIL|MEM_COPY_UTIL|FB_USED|FB_FREE|POWER_USAGE|GPU_TEMP|SM_CLOCK)|"
      "PROF_(GR_ENGINE_ACTIVE|PIPE_TENSOR_ACTIVE|DRAM_ACTIVE|PCIE_.X_BYTES))'}[1h]";
  for (const Recording& recording : kRecordings) {
    Clinic recorded;
    ingest::DecodeEventFile(recording.samples, {}, *recorded.store);
    const std::vector<Truth> spans = ReadTruth(recording.truth);
    const promql::Result all = promql::Evaluate(*recorded.store, {fields, spans.back().times.max_ms});
    const LabelColumn names = all.labels.Column("__name__");
    for (const Truth& span : spans) {
      Clinic clinic;
      clinic.interval_ms = &span == &spans[1] ? 15 * kSecondMs : 30 * kSecondMs;
      for (const uint32_t row : all.order) {
        Values values((span.times.max_ms - span.times.min_ms) / 200 + 1, -1);
        all.ForEachPoint(row, [&](int64_t time_ms, double value) {
          if (span.times.Overlaps({time_ms, time_ms})) values[(time_ms - span.times.min_ms) / 200] = value;
        });
        clinic.Put(std::string(names[row]), GpuAt("n1", 0), values);
      }
      ExpectRightOrSilent(clinic, span, {});
    }
  }
}

TEST(Recordings, LogsOfNvidiaSmiGiveTheSameOrSayThatTheyCannotTell) {
  const std::filesystem::path folder = promql::SharedFolder().parent_path() / "telemetry/formats";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "no " << folder << "; KILN_SHARED names the shared folder";
  for (const char* file : {"smi_h200_units.csv", "smi_h200_dmon.log"}) {
    SCOPED_TRACE(file);
    Clinic clinic;
    ingest::DecodeEventFile(folder / file, {}, *clinic.store);
    clinic.request.settings.min_duration_ms = 5 * kSecondMs;
    for (const Truth& span : ReadTruth(kRecordings[0].truth)) ExpectRightOrSilent(clinic, span, span.times);
  }
}

TEST(Recordings, SnapshotsOfRealExportersHaveTheirGpusAndNoFault) {
  const std::filesystem::path folder = promql::SharedFolder().parent_path() / "telemetry/formats";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "no " << folder << "; KILN_SHARED names the shared folder";
  for (const auto& [file, gpus] : {std::pair("dcgm_k8s_h100_excerpt.prom", 8),
                                   {"dcgm_mig_a100_excerpt.prom", 1},
                                   {"nvidia_gpu_exporter_h200_load.prom", 1},
                                   {"smi_h100_mig_allfields.csv", 1}}) {
    Clinic clinic;
    ingest::DecodeEventFile(folder / file, {.first_time_ms = Clinic::kStartMs}, *clinic.store);
    EXPECT_THAT(clinic.Findings(), testing::IsEmpty()) << file;
    EXPECT_EQ(clinic.diagnosis.history.gpus.size(), gpus) << file;
  }
}

}  // namespace
}  // namespace kiln::doctor

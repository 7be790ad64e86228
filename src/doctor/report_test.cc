#include "doctor/report.h"

#include <random>

#include "base/error.h"
#include "doctor/comparison.h"
#include "doctor/test_clinic.h"

namespace kiln::doctor {
namespace {

// Tracks have seven digits.
auto About(double value) { return testing::DoubleNear(value, std::abs(value) * 1e-5); }

Report ReportOf(Clinic& clinic, ReportOptions options = {}) {
  options.probes = ReadProbes(*clinic.store, clinic.request);
  return MakeReport(clinic.Examine(), clinic.request.settings, options, clinic.pool);
}

TestLabels A100At(const std::string& host, int index, TestLabels more = {}) {
  more.emplace("modelName", "NVIDIA A100-SXM4-80GB");
  return GpuAt(host, index, more);
}

TEST(UsageTest, BillsEachOwnerForItsTimeAndNobodyForTheRest) {
  Clinic clinic;
  clinic.request.settings.prices = {.gpu_hour = 4, .gpu_hour_by_model = {{"a100", 1}}, .kwh = 0.5};
  const std::map<std::string, double> busy = {{"GPU_UTIL", 100}, {"POWER_USAGE", 600}};
  // An hour of work, and then an idle hour.
  clinic.PutSteady(GpuAt("n1", 0, {{"team", "red"}, {"hpc_job", "7"}, {"region", "eu"}}), 60, busy);
  clinic.PutSteady(GpuAt("n1", 0, {{"region", "eu"}}), 61, {{"GPU_UTIL", 0}, {"POWER_USAGE", 100}}, 60);
  // Two hours, shared.
  for (const char* team : {"red", "blue"}) {
    clinic.PutSteady(A100At("n2", 0, {{"team", team}, {"hpc_job", "8"}}), 121,
                     {{"GPU_UTIL", 100}, {"POWER_USAGE", 400}});
  }

  const UsageReport usage = ReportOf(clinic).usage;
  const auto texts = [&](Dimension dimension) {
    std::vector<std::string> all;
    for (const UsageRow& row : usage.By(dimension)) {
      all.push_back(fmt::format("{}/{} {:g}h {:g}kWh {:g}+{:g} wasted {:g}h {:g}", row.tenant, row.name, row.gpu_hours,
                                row.energy_kwh, row.cost, row.energy_cost, row.wasted_gpu_hours, row.wasted_cost));
    }
    return all;
  };
  using testing::ElementsAre;
  EXPECT_THAT(texts(Dimension::kTenant), ElementsAre("/red 2h 1kWh 5+0.5 wasted 0h 0", "/ 1h 0.1kWh 4+0.05 wasted 1h 4",
                                                     "/blue 1h 0.4kWh 1+0.2 wasted 0h 0"));
  EXPECT_THAT(texts(Dimension::kJob),
              ElementsAre("/ 1h 0.1kWh 4+0.05 wasted 1h 4", "red/7 1h 0.6kWh 4+0.3 wasted 0h 0",
                          "blue/8 1h 0.4kWh 1+0.2 wasted 0h 0", "red/8 1h 0.4kWh 1+0.2 wasted 0h 0"));
  EXPECT_THAT(texts(Dimension::kRegion),
              ElementsAre("/eu 2h 0.7kWh 8+0.35 wasted 1h 4", "/ 2h 0.8kWh 2+0.4 wasted 0h 0"));
  EXPECT_THAT(usage.totals.mean_utilization_percent, About(100.0 * 181 / 242));
  EXPECT_EQ(usage.totals.assumed_gpu_hour_price, 4);
}

TEST(UsageTest, EachListAddsUpToWhatWasPlanted) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    Clinic clinic;
    clinic.request.settings.prices = {.gpu_hour = 3, .gpu_hour_by_model = {{"a100", 1.25}}};
    Usage planted;
    std::map<std::string, double> hours_by_tenant;
    for (int host = 0; host < 6; ++host) {
      const bool is_a100 = below(2) == 0;
      const TestLabels place = {{"region", fmt::format("r{}", below(3))}};
      const TestLabels gpu = (is_a100 ? A100At : GpuAt)(fmt::format("n{}", host), 0, place);
      for (int turn = 0, minute = below(30); turn < 4; ++turn) {
        const int minutes = 12 + below(40);
        const bool is_idle = below(3) == 0;
        const double watts = is_idle ? 60 : 380;
        const int owners = below(4);
        for (int owner = 0; owner < std::max(owners, 1); ++owner) {
          TestLabels labels = gpu;
          const std::string team = owners == 0 ? "" : fmt::format("t{}", below(3));
          if (owners > 0) labels.insert({{"team", team}, {"hpc_job", fmt::format("{}-{}-{}", host, turn, owner)}});
          clinic.PutSteady(labels, minutes + (turn == 3 ? 1 : 0),
                           {{"GPU_UTIL", is_idle ? 0 : 99}, {"POWER_USAGE", watts}}, minute);
          hours_by_tenant[team] += minutes / 60.0 / std::max(owners, 1);
        }
        const double price = is_a100 ? 1.25 : 3;
        planted.Add({1, watts / 1000, price, watts / 10'000, is_idle ? 1.0 : 0, is_idle ? price : 0}, minutes / 60.0);
        minute += minutes;
      }
    }

    const UsageReport usage = ReportOf(clinic).usage;
    for (const auto figure : {&Usage::gpu_hours, &Usage::energy_kwh, &Usage::cost, &Usage::energy_cost,
                              &Usage::wasted_gpu_hours, &Usage::wasted_cost}) {
      EXPECT_NEAR(usage.totals.*figure, planted.*figure, 1e-9);
      for (const std::vector<UsageRow>& rows : usage.rows) {
        double sum = 0;
        for (const UsageRow& row : rows) sum += row.*figure;
        EXPECT_NEAR(sum, usage.totals.*figure, 1e-9);
      }
    }
    EXPECT_EQ(usage.By(Dimension::kTenant).size(), hours_by_tenant.size());
    for (const UsageRow& row : usage.By(Dimension::kTenant))
      EXPECT_THAT(row.gpu_hours, About(hours_by_tenant[row.name]));
  }
}

TEST(UsageTest, MeansAreOfOneGpuWhateverItsSeries) {
  Clinic clinic;
  clinic.Put("GPU_UTIL", GpuAt("n1", 0, {{"pod", "p1"}}), {90, 90, StaleMarker()});
  clinic.Put("GPU_UTIL", GpuAt("n1", 0, {{"pod", "p2"}}), {10, 10, 10}, 2);
  for (const char* slice : {"1", "2", "3", "4"}) {
    clinic.Put("POWER_USAGE", GpuAt("n2", 0, {{"GPU_I_ID", slice}, {"GPU_I_PROFILE", "1g.18gb"}}), Values(5, 53));
  }
  const Totals totals = ReportOf(clinic).usage.totals;
  EXPECT_THAT(totals.mean_utilization_percent, About(42));
  EXPECT_THAT(totals.mean_power_watts, About(53));
  EXPECT_THAT(totals.unmetered_gpu_hours, About(4.0 / 60));
}

TEST(UsageTest, FrozenTimeIsSeenButInNoMean) {
  Clinic clinic;
  clinic.Put("GPU_UTIL", GpuAt("n1", 0), Runs({{30, 80}, {31, 100}}));
  clinic.Put("POWER_USAGE", GpuAt("n1", 0), Runs({{30, 500}, {31, 312.456}}));
  clinic.Put("TOTAL_ENERGY_CONSUMPTION", GpuAt("n1", 0), Generated(61, [](int i) { return 3e7 * std::min(i, 30); }));
  const Report report = ReportOf(clinic);
  EXPECT_THAT(report.usage.totals.gpu_hours, About(1));
  EXPECT_THAT(report.usage.totals.mean_utilization_percent, About(80));
  EXPECT_THAT(report.usage.totals.mean_power_watts, About(500));
  EXPECT_THAT(report.headroom.at(0).peak_demand, About(0.8));
}

TEST(ReportJsonTest, KeepsTheDigitsOfTwentyMillijoules) {
  Clinic clinic;
  clinic.Put("TOTAL_ENERGY_CONSUMPTION", GpuAt("n1", 0), {1000000, 1000010, 1000009, 1000020});
  const Report report = ReportOf(clinic);
  EXPECT_THAT(report.usage.totals.energy_kwh * kJoulesPerKwh, About(0.02));
  EXPECT_THAT(ReportJson(clinic.diagnosis, report), testing::ContainsRegex(R"("energy_kwh":5\.55555[0-9]{4,}e-09)"));
}

TEST(ReportJsonTest, HasNoFiguresWithoutGpus) {
  Clinic clinic;
  const Report report = ReportOf(clinic);
  EXPECT_THAT(ReportJson(clinic.diagnosis, report),
              testing::AllOf(testing::StartsWith(R"({"gpus":0,"start":null,"end":null,"findings":[],)"),
                             testing::HasSubstr(R"("mean_power_watts":null)")));
}

TEST(ReportOptionsTest, RefusesAnUnknownCardOrLoad) {
  for (const catalogue::Card& card : catalogue::Cards()) EXPECT_EQ(catalogue::FindCard(card.name), &card);
  EXPECT_THAT([] { CheckReportOptions({.card = "Z9000"}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no card \"Z9000\"; it has GB200, ")));
  for (const double load : {0.0, 80.0, double{kUnknown}})
    EXPECT_THROW(CheckReportOptions({.target_load = load}), Error);
}

// An hour of an A100, whose peaks are 312 and 19.5 TFLOP/s at 1410 MHz, and 2039 GB/s.
void PutActivity(Clinic& clinic, const TestLabels& labels, double tensor, double dram, double mhz = 1410) {
  clinic.PutSteady(labels, 61,
                   {{"GPU_UTIL", 100},
                    {"PROF_PIPE_TENSOR_ACTIVE", tensor},
                    {"PROF_PIPE_FP32_ACTIVE", 0.1},
                    {"PROF_DRAM_ACTIVE", dram},
                    {"SM_CLOCK", mhz},
                    {"FB_USED", 60'000}});
}

void PutProbe(Clinic& clinic, const TestLabels& labels, Ceilings ceilings, int minute = -1000) {
  clinic.PutSteady(labels, 1,
                   {{"kiln_probe_tensor_flops", ceilings.tensor_flops},
                    {"kiln_probe_fp32_flops", ceilings.fp32_flops},
                    {"kiln_probe_memory_read_bytes_per_second", ceilings.memory_bytes}},
                   minute);
}

TEST(RooflineTest, RatesFollowActivityAndClockButMemoryHasItsOwnClock) {
  Clinic clinic;
  PutActivity(clinic, A100At("n1", 0, {{"hpc_job", "train"}}), 0.8, 0.2, 705);
  PutActivity(clinic, A100At("n2", 0, {{"hpc_job", "train"}}), 0.4, 0.2, 705);
  PutActivity(clinic, A100At("n3", 0), 0.1, 0.8);
  clinic.PutSteady(A100At("n3", 1), 61, {{"GPU_UTIL", 0}, {"PROF_PIPE_TENSOR_ACTIVE", 0}, {"PROF_DRAM_ACTIVE", 0}});
  const std::vector<Roofline> lines = ReportOf(clinic).rooflines;
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0].job + lines[0].host, "train");
  EXPECT_EQ(lines[0].gpus, 2);
  EXPECT_THAT(lines[0].flops(), About(93.6e12 + 0.975e12));
  EXPECT_THAT(lines[0].flops_per_byte(), About(94.575e12 / 407.8e9));
  EXPECT_EQ(lines[0].roof, "tensor");
  EXPECT_THAT(lines[0].share_of_roof, About(0.3));
  EXPECT_EQ(lines[1].host, "n3");
  EXPECT_EQ(lines[1].gpus, 1);  // The idle one is left out.
  EXPECT_EQ(lines[1].roof, "memory");
  EXPECT_THAT(lines[1].share_of_roof, About(0.8));
}

TEST(RooflineTest, OnlyTheBoundTimeScalesAndAnotherRoofMayBind) {
  Clinic clinic;
  clinic.request.settings.prices.gpu_hour_by_model = {{"h100", 5}};
  PutActivity(clinic, A100At("n1", 0), 0.6, 0.5);
  // On an H100 the tensor work would take 0.6 * 312 / 989 of the time, and the traffic more.
  const double time = 0.4 + 0.5 * 2039 / 3350;
  const Estimate estimate = *ReportOf(clinic, {.card = "h100"}).rooflines.at(0).estimate;
  EXPECT_THAT(estimate.speedup, About(1 / time));
  EXPECT_THAT(estimate.cost, About(5 * time));
  EXPECT_EQ(estimate.fits_memory, true);
  EXPECT_EQ(ReportOf(clinic, {.card = "L4"}).rooflines.at(0).estimate->fits_memory, false);
  EXPECT_THAT(ReportOf(clinic, {.card = "A100"}).rooflines.at(0).estimate->speedup, About(1));
}

TEST(RooflineTest, AProbeMovesTheRoofAndNotTheRate) {
  Clinic clinic;
  PutActivity(clinic, A100At("n1", 0), 0.1, 0.6);
  PutActivity(clinic, A100At("n2", 0), 0.1, 0.6);
  PutProbe(clinic, A100At("n1", 0, {{"driver", "old"}}), {300e12, 19e12, 1000e9}, -2000);
  PutProbe(clinic, A100At("n1", 0), {300e12, 19e12, 0.75 * 2039e9});
  for (const int index : {0, 1}) PutProbe(clinic, A100At("n9", index), {300e12, 19e12, 0.8 * 2039e9});
  PutProbe(clinic, GpuAt("n8", 0, {{"modelName", "NVIDIA H200 MIG 1g.18gb"}}), {1e12, 1e12, 1e9});

  std::vector<Roofline> lines = ReportOf(clinic, {.card = "H200"}).rooflines;
  ASSERT_EQ(lines.size(), 2);
  EXPECT_THAT(lines[0].memory_bytes, About(0.6 * 2039e9));
  EXPECT_THAT(lines[0].share_of_roof, About(0.8));   // By its own latest probe.
  EXPECT_THAT(lines[1].share_of_roof, About(0.75));  // By its model's median.
  EXPECT_FALSE(lines[0].estimate->is_probed);
  EXPECT_THAT(lines[0].estimate->speedup, About(1 / (0.2 + 0.8 * 2039 / 4800)));

  PutProbe(clinic, GpuAt("n7", 0), {900e12, 60e12, 1.5 * 2039e9});
  lines = ReportOf(clinic, {.card = "H200"}).rooflines;
  EXPECT_THAT(lines.at(0).estimate->speedup, About(1 / 0.6));
}

TEST(RooflineTest, GivesAReasonAndNoFigure) {
  Clinic clinic;
  PutActivity(clinic, GpuAt("n1", 0, {{"modelName", "Z9000"}}), 0.5, 0.5);
  clinic.PutSteady(GpuAt("n2", 0), 61, {{"GPU_UTIL", 100}, {"PROF_DRAM_ACTIVE", 0.5}});
  const std::vector<Roofline> lines = ReportOf(clinic, {.card = "H100"}).rooflines;
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0].reason, "the catalogue does not have this card");
  EXPECT_EQ(lines[1].reason, "it needs DCGM_FI_PROF_PIPE_TENSOR_ACTIVE");
  for (const Roofline& line : lines) EXPECT_FALSE(IsKnown(line.flops()) || IsKnown(line.estimate->speedup));
}

TEST(HeadroomTest, SizesEachPoolForItsNinetyFifthPercentile) {
  Clinic clinic;
  for (int host = 0; host < 70; ++host) {
    clinic.Put("GPU_UTIL", GpuAt(fmt::format("n{}", host), 0, {{"region", "eu"}}),
               Runs({{5, 100}, {10, 40}, {85, 10}}));
  }
  clinic.Put("POWER_USAGE", GpuAt("m1", 0, {{"region", "us"}}), Values(100, 300));
  const std::vector<Headroom> pools = ReportOf(clinic, {.target_load = 0.7}).headroom;
  ASSERT_EQ(pools.size(), 2);
  EXPECT_THAT(pools[0], testing::FieldsAre("eu", "NVIDIA H200", 70, About(12.25), About(28), About(70), About(7), 40));
  EXPECT_EQ(pools[1].gpus, 1);
  EXPECT_FALSE(IsKnown(pools[1].gpus_needed));
}

TEST(HeadroomTest, ALateScrapeIsNoFallInDemandButAGpuThatLeftIs) {
  Clinic clinic;
  for (const int samples : {30, 59, 60}) {
    clinic.Put("GPU_UTIL", GpuAt(fmt::format("n{}", samples), 0), Values(samples, 50));
  }
  EXPECT_THAT(ReportOf(clinic).headroom.at(0).latest_demand, About(1));
}

struct CompareTest : testing::Test {
  static std::vector<Matcher> Cap(const char* watts) { return {Matcher("cap", MatchOp::kEqual, watts)}; }

  Comparison Compared() { return Compare(*clinic.store, request, clinic.pool); }
  void Name(WorkKind kind, const char* series) {
    request.kind = kind;
    request.series_title = series;
    request.series = promql::ParseSelector(series);
  }
  void ExpectFailure(const char* words) {
    EXPECT_THAT([&] { Compared(); }, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
  }
  // An hour of one GPU at 400 W, and of two at 250 W.
  void PutGpus() {
    for (const auto& [host, cap, tensor] : {std::tuple("n1", "400", 0.8), {"n2", "250", 0.6}, {"n3", "250", 0.6}}) {
      PutActivity(clinic, A100At(host, 0, {{"cap", cap}}), tensor, 0.3);
      clinic.Put("POWER_USAGE", A100At(host, 0, {{"cap", cap}}), Values(61, std::stod(cap)));
    }
  }

  Clinic clinic;
  ComparisonRequest request = {.sides = {Side{"A", {{}, Cap("400")}}, Side{"B", {{}, Cap("250")}}}};
};

TEST_F(CompareTest, ByACounterThatIsReset) {
  PutGpus();
  clinic.Put("tokens_total", {{"cap", "400"}}, Generated(61, [](int i) { return 6000 * (i <= 30 ? i : i - 30); }));
  clinic.Put("tokens_total", {{"cap", "250"}}, Generated(100, [](int i) { return 1e6 + 9000 * i; }), -20);
  Name(WorkKind::kCounter, "tokens_total");
  const Comparison comparison = Compared();
  EXPECT_THAT(comparison.sides[0].work, About(360'000));
  EXPECT_THAT(comparison.sides[1].work, About(540'000));
  EXPECT_THAT(ComparisonJson(comparison),
              testing::HasSubstr(R"("throughput":1.5,"throughput_per_gpu":0.75,"work_per_joule":1.2,)"
                                 R"("cost_per_unit":1.33333,"energy_cost_per_unit":0.833333})"));
}

TEST_F(CompareTest, ByARateWithOtherLabelsAndAGap) {
  PutGpus();
  clinic.Put("steps", {{"run", "x"}}, Runs({{30, 2}, {31, 4}}));
  clinic.Put("steps", {{"run", "y"}}, Runs({{10, 5}, {1, -1}, {10, 5}, {19, -1}, {21, 5}}));
  Name(WorkKind::kRate, "steps");
  ExpectFailure("give them with --a-work");
  request.sides[0].work_selector = promql::ParseSelector(R"({run="x"})");
  request.sides[1].work_selector = promql::ParseSelector(R"({run="y"})");
  const Comparison comparison = Compared();
  EXPECT_THAT(comparison.sides[0].work, About(3 * 3600));
  EXPECT_THAT(comparison.sides[1].work, About(5 * 2400));
}

TEST_F(CompareTest, ByFlopsUntilBothSidesHaveRuns) {
  PutGpus();
  const auto put_runs = [&](const char* cap, const Values& seconds, const Values& statuses) {
    const TestLabels labels = {{"name", "nightly"}, {"cap", cap}};
    clinic.Put("kiln_record_duration_seconds", labels, seconds, 20);
    clinic.Put("kiln_record_exit_status", labels, statuses, 20);
    clinic.Put("kiln_record_gpus", labels, Values(seconds.size(), 2), 20);
    clinic.Put("kiln_record_energy_joules", labels, Values(seconds.size(), 1000), 20);
  };
  put_runs("400", {40, 3, 50}, {0, 1, 0});
  Comparison comparison = Compared();
  EXPECT_EQ(comparison.kind, WorkKind::kFlops);
  EXPECT_THAT(comparison.sides[0].work, About((249.6e12 + 1.95e12) * 3600));
  EXPECT_THAT(comparison.sides[1].work, About((187.2e12 + 1.95e12) * 7200));

  put_runs("250", {54}, {0});
  comparison = Compared();
  EXPECT_EQ(comparison.kind, WorkKind::kRuns);
  using testing::_;
  EXPECT_THAT(comparison.sides[0], testing::FieldsAre("A", _, 2, 90, 2, About(0.05), 2000, About(0.1), _));
  EXPECT_THAT(comparison.notes, testing::Contains("Failed runs of A are left out: 1."));
}

TEST_F(CompareTest, TwoPeriodsShareTheSampleBetweenThem) {
  const int64_t middle_ms = Clinic::kStartMs + 30 * kMinuteMs;
  request.sides = {Side{"", {{0, middle_ms}}}, Side{"", {{middle_ms, kTimeMsMax}}}};
  clinic.PutSteady(A100At("n1", 0), 61, {{"GPU_UTIL", 100}, {"PROF_DRAM_ACTIVE", 0.3}});
  ExpectFailure("it needs DCGM_FI_PROF_PIPE_TENSOR_ACTIVE");
  clinic.Put("PROF_PIPE_TENSOR_ACTIVE", A100At("n1", 0), Runs({{30, 0.25}, {31, 0.5}}));
  EXPECT_THAT(ComparisonJson(Compared()), testing::HasSubstr(R"("throughput_per_gpu":2,"work_per_joule":null,)"));
}

TEST_F(CompareTest, SaysWhichSideIsEmpty) {
  PutActivity(clinic, A100At("n1", 0, {{"cap", "400"}}), 0.5, 0.5);
  ExpectFailure("side B: no GPU's series match");
  request.kind = WorkKind::kRuns;
  ExpectFailure("side A: no run of `kiln record`");
}

}  // namespace
}  // namespace kiln::doctor

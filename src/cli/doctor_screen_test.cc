#include "cli/doctor_screen.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <random>

#include "cli/terminal.h"
#include "doctor/report.h"

namespace kiln::cli {
namespace {

std::string ScreenOf(std::vector<doctor::Finding> findings, std::vector<doctor::BlindSpot> spots = {},
                     const ScreenOptions& options = {}) {
  doctor::Diagnosis diagnosis = {.findings = std::move(findings), .blind_spots = std::move(spots)};
  diagnosis.history.gpus.resize(16);
  diagnosis.history.times = {0, 2 * kDayMs};
  doctor::Report report;
  report.usage.totals.currency = "USD";
  return DoctorScreen(ReportJson(diagnosis, report), options);
}

TEST(DoctorScreenTest, CompressesGpusAndPutsTheCriticalFirst) {
  doctor::Finding idle = {.verdict = {.summary = "Does nothing.", .action = "Give it work."},
                          .owners = {{"research", "train-7"}},
                          .times = {kHourMs, 3 * kHourMs},
                          .cost = 1234.5};
  for (const char* index : {"0", "1", "2", "5", "10", "9"}) idle.gpus.push_back({"n1", index});
  idle.gpus.push_back({"n2", "3"});
  const doctor::Finding xid = {.verdict = {doctor::Kind::kXid, doctor::Severity::kCritical, "", "XID 79.", "Reset it."},
                               .gpus = {{"", "", "GPU-ab"}},
                               .times = {kDayMs, kDayMs + kMinuteMs}};
  EXPECT_THAT(ScreenOf({idle, xid}), testing::EndsWith(fmt::format(
                                         "\nCRITICAL xid  GPU GPU-ab\n  At 1970-01-02 00:00: XID 79.\n  > Reset it.\n"
                                         "{:91}1,235 USD\n  1970-01-01 01:00 to 03:00 (2h): Does nothing.\n"
                                         "  > Give it work.\n",
                                         "idle  n1: 0-2,5,9-10; n2: 3  (research/train-7)")));
  EXPECT_THAT(ScreenOf({idle, xid}, {}, {.kinds = {"idle"}}), testing::Not(testing::HasSubstr("XID")));
  EXPECT_THAT(ScreenOf({}, {{doctor::Kind::kHung, 2, {"F"}, "Turn on F."}}),
              testing::AllOf(testing::HasSubstr("not all could be judged"),
                             testing::EndsWith("Cannot tell:\n- hung on 2 GPUs. Turn on F.\n")));
}

TEST(DoctorScreenTest, FitsAnyFleetAndAccountsForEveryFinding) {
  std::mt19937 random(7);
  const auto text = [&](size_t pieces_max) {
    constexpr auto kPieces = std::to_array({"a", "node-", " ", "é", "\x1b[2J", "\n", "\u202e", "\u009b"});
    std::string made;
    for (size_t i = random() % pieces_max; i > 0; --i) made += kPieces[random() % kPieces.size()];
    return made;
  };
  const auto kind = [&] { return static_cast<doctor::Kind>(random() % doctor::kKindNames.size()); };
  for (int run = 0; run < 100; ++run) {
    std::vector<doctor::Finding> findings(random() % (run % 2 == 0 ? 12 : 200));
    for (doctor::Finding& finding : findings) {
      finding = {.verdict = {kind(), static_cast<doctor::Severity>(random() % 3), "", text(100), "Act " + text(60)},
                 .owners = {{text(40), text(40)}},
                 .times = {kHourMs, kDayMs + kMinuteMs},
                 .cost = std::pow(10.0, static_cast<int>(random() % 20) - 6)};
      for (size_t i = random() % 20; i > 0; --i) finding.gpus.push_back({text(30), text(2), text(30)});
    }
    std::vector<doctor::BlindSpot> spots(random() % 40);
    for (doctor::BlindSpot& spot : spots) {
      spot = {kind(), random() % 99, std::vector<std::string_view>(random() % 2, "DCGM_FI_DEV_FIELD"), text(50)};
    }
    const std::string screen = ScreenOf(findings, spots);
    SCOPED_TRACE(screen);
    const std::vector<std::string_view> lines = absl::StrSplit(screen, '\n');
    ASSERT_LE(lines.size() - 1, kScreenLines);
    for (const std::string_view line : lines) ASSERT_LE(Width(line), kScreenColumns);
    ASSERT_FALSE(RE2::PartialMatch(screen, R"([\x1b\x{202e}\x{9b}])"));
    size_t more = 0;
    RE2::PartialMatch(screen, R"(\n(\d+) more, for)", &more);
    const size_t shown =
        std::ranges::count_if(lines, [](std::string_view line) { return line.starts_with("  > Act"); });
    ASSERT_EQ(shown + more, findings.size());
    ASSERT_EQ(shown > 0, !findings.empty());
  }
}

}  // namespace
}  // namespace kiln::cli

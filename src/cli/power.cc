#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "agent/sampler.h"
#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "catalogue/signals.h"
#include "cli/card_flags.h"
#include "cli/client_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/event_files.h"
#include "cli/power_report.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

// Where the series have no UUID, all else that they tell must agree.
bool IsSameCard(const CardName& stored, const CardName& local) {
  if (!stored.uuid.empty()) return stored.uuid == local.uuid;
  return stored.gpu == local.gpu && (stored.host.empty() || stored.host == local.host) &&
         (stored.model.empty() || stored.model == local.model);
}

class PowerRun {
 public:
  explicit PowerRun(const Arguments& arguments)
      : arguments_(arguments),
        now_ms_(Env::System().NowMs()),
        start_ms_(arguments.Time("start", now_ms_)),
        end_ms_(arguments.Time("end", now_ms_)),
        busy_ms_min_(*arguments.PositiveDuration("min-busy")),
        floors_(FloorsOf(arguments)),
        folder_(Env::System(), *arguments.Text("power-state")) {}

  int Run() {
    const bool is_json = arguments_.Choice("format", {"table", "json"}) == "json";
    const bool applies = arguments_.IsOn("apply");
    const bool restores = arguments_.IsOn("restore");
    const bool has_source = arguments_.Text("url") || arguments_.Text("data") || arguments_.Text("file");
    if (applies && !has_source) throw UsageError("--apply needs the cards' history: give --url, --data or --file");

    // A file's scratch space must be made before NVML starts a thread.
    std::unique_ptr<DataSource> source = has_source && !restores ? DataSource::Open(arguments_) : nullptr;
    if (!arguments_.Text("host")) OpenCards(/*needs_them=*/applies || !source);
    if (applies) folder_.Lock();
    if (source) histories_ = ReadHistories(*source);
    const bool is_complete = !source || source->complete();
    source.reset();

    for (const unsigned index : indexes_) {
      try {
        Visit(index, applies, restores, /*advises=*/has_source && !restores);
      } catch (const Error& error) {
        failures_.emplace_back(error.what());
      }
    }
    for (const auto& [name, history] : histories_) {
      if (!IsChosen(arguments_, name.gpu, name.uuid)) continue;
      reports_.push_back({.name = name, .advice = power::Advise(history, FloorBounds(), busy_ms_min_)});
    }
    if (reports_.empty() && failures_.empty()) {
      throw Error(ErrorKind::kBadInput, "the history has no such GPU in that time; see --start, --host and --gpu");
    }
    PrintResult(is_json ? PowerJson(reports_) : PowerTable(reports_));
    if (!has_source && !restores && !is_json) PrintMessage("for advice, give a history with --url, --data or --file");
    if (failures_.empty()) return is_complete ? kExitDone : kExitFailed;
    const size_t others = failures_.size() - 1;
    PrintMessage(failures_.front() + (others == 0 ? "" : fmt::format("; {} more failed", others)));
    return kExitFailed;
  }

 private:
  void OpenCards(bool needs_them) {
    try {
      nvml_ = gpu::Nvml::Open();
      indexes_ = ChosenCards(arguments_, *nvml_);
    } catch (const Error&) {
      if (needs_them) throw;
    }
  }

  power::Bounds FloorBounds() const {
    return {.min_watts = static_cast<double>(floors_.watts), .min_mhz = static_cast<double>(floors_.mhz)};
  }

  // A server or a folder may hold a whole fleet, of which this machine's cards are meant.
  std::vector<server::Fields> Selections() const {
    if (const std::optional<std::string> host = arguments_.Text("host")) {
      return {{{"Hostname", *host}}, {{"hostname", *host}}};
    }
    if (indexes_.empty() || arguments_.Text("file")) return {server::Fields()};
    std::vector<server::Fields> selections = {{{"UUID", ""}, {"Hostname", host_}},
                                              {{"UUID", ""}, {"Hostname", ""}, {"hostname", ""}}};
    for (const unsigned index : indexes_) {
      nvmlDevice_t card = nullptr;
      if (nvml_->get_handle_by_index(index, &card) != NVML_SUCCESS) continue;
      const std::string uuid = nvml_->Identify(index, card).uuid;
      if (!uuid.empty()) selections.push_back({{"UUID", uuid}});
    }
    return selections;
  }

  std::vector<CardHistory> ReadHistories(DataSource& source) const {
    const int64_t end_ms = end_ms_.value_or(source.DefaultTimeMs());
    if (start_ms_ >= end_ms) throw UsageError(fmt::format("--start is not before the end, {}", FormatRfc3339(end_ms)));
    return ReadPowerHistories(source, Selections(), start_ms_.value_or(end_ms - kDayMs), end_ms);
  }

  power::History TakeHistoryOf(const CardName& local) {
    auto found = std::ranges::find(histories_, local.uuid, [](const CardHistory& card) { return card.name.uuid; });
    if (found == histories_.end()) {
      found = std::ranges::find_if(histories_, [&](const CardHistory& card) { return IsSameCard(card.name, local); });
    }
    if (found == histories_.end()) return {};
    power::History history = std::move(found->history);
    histories_.erase(found);
    return history;
  }

  void Visit(unsigned index, bool applies, bool restores, bool advises) {
    power::CardControl control(*nvml_, index, folder_);
    const gpu::CardIdentity& identity = control.settings().identity;
    PowerReport& report = reports_.emplace_back();
    report = {{host_, std::to_string(index), identity.uuid, identity.model}, control.settings(), control.changed()};
    if (advises) report.advice = power::Advise(TakeHistoryOf(report.name), control.BoundsWith(floors_), busy_ms_min_);
    if (!restores && !(applies && report.advice->verdict != power::Verdict::kTooLittleHistory)) return;

    const power::Target target = restores ? power::Target() : report.advice->target;
    const bool has_changed = control.Apply(target);
    report.settings = power::ReadSettings(*nvml_, index);
    report.changed = control.changed();
    if (!has_changed) return;
    PrintMessage(target == power::Target() ? fmt::format("GPU {} is as it was found", index)
                                           : fmt::format("GPU {} now has {}; `kiln power --restore` undoes that", index,
                                                         power::Describe(target)));
  }

  const Arguments& arguments_;
  const int64_t now_ms_;
  const std::optional<int64_t> start_ms_;
  const std::optional<int64_t> end_ms_;
  const int64_t busy_ms_min_;
  const power::Floors floors_;
  const std::string host_ = agent::WithHostname({})[std::string(catalogue::kHostLabel)];
  power::ChangeFolder folder_;
  std::shared_ptr<const gpu::Nvml> nvml_;
  std::vector<unsigned> indexes_;
  std::vector<CardHistory> histories_;  // Of the cards that have no report yet.
  std::vector<PowerReport> reports_;
  std::vector<std::string> failures_;
};

int Power(const Arguments& arguments) {
  QuietLog();
  return PowerRun(arguments).Run();
}

}  // namespace

Command PowerCommand() {
  Command command = {
      .name = "power",
      .summary = "Show power limits and clocks, and advise on them from the cards' history",
      .details = "Nothing is changed without --apply or --restore.",
      .flags =
          {
              {"url", "URL", "A running server that has the history", "", {"data", "file"}},
              ReadFolderFlag(),
              ReadFileFlag(),
              {"start", "TIME", "Where the history begins; by default a day before its end"},
              {"end", "TIME", "By default now, or for a folder or file its newest sample"},
              {"min-busy", "DURATION", "How much work a card must have done to get advice", "10m"},
              CardsFlag("to look at"),
              {"host",
               "NAME",
               "Advise on the cards of this Hostname, and not on this machine's",
               "",
               {"apply", "restore"}},
              {"apply", "", "Set this machine's cards as advised; needs root", "", {"restore"}},
              {"restore", "", "Put back the settings that were found before the first change"},
              {"format", "table|json", "How the result is printed", "table"},
              MovedColdFlag(),
              DeviceFlag("cpu"),
          },
      .run = Power,
  };
  std::ranges::move(PowerFlags(), std::back_inserter(command.flags));
  std::ranges::move(ClientFlags(), std::back_inserter(command.flags));
  std::ranges::move(FileFlags(), std::back_inserter(command.flags));
  return command;
}

}  // namespace kiln::cli

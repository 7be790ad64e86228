#include "cli/doctor_screen.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/escapes.h"
#include "base/host_device.h"
#include "base/time.h"
#include "cli/report_tables.h"
#include "cli/tally.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace screen {
namespace {

using Json = simdjson::dom::element;
using JsonList = simdjson::dom::array;
using Lines = std::vector<std::string>;

constexpr size_t kBlindSpotsApartMax = 3;

void Append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

// All text of the JSON comes through here.
std::string TextOf(Json json) { return EscapeControls(std::string_view(json)); }
int64_t TimeMsOf(Json json) { return std::llround(double(json) * kSecondMs); }

// What does not fit in `lines_max` is cut off. A tab is a space at which no line ends.
Lines Wrapped(std::string_view text, std::string_view lead, size_t lines_max) {
  Lines lines = {std::string(lead)};
  bool is_first = true;
  for (const std::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (!std::exchange(is_first, false)) {
      const bool is_full = Width(lines.back()) + 1 + Width(word) > kScreenColumns;
      if (is_full && lines.size() == lines_max) {
        lines.back().append(" ").append(word);
        break;
      }
      is_full ? void(lines.emplace_back(lead.size(), ' ')) : lines.back().push_back(' ');
    }
    lines.back().append(word);
  }
  for (std::string& line : lines) {
    std::ranges::replace(line, '\t', ' ');
    line = Clipped(std::move(line), kScreenColumns);
  }
  return lines;
}

// Such as "0-3,6".
std::string Ranges(const std::set<int>& numbers) {
  std::vector<std::string> ranges;
  for (auto number = numbers.begin(); number != numbers.end();) {
    const int first = *number;
    int last = first;
    for (++number; number != numbers.end() && *number == last + 1; ++number) ++last;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return fmt::to_string(fmt::join(ranges, ","));
}

// Such as "n1: 0-7; n2: 3", or "n1: 0-7 and 56 more GPUs".
std::string GpusOf(JsonList gpus, size_t columns) {
  struct Host {
    std::set<int> indexes;
    std::vector<std::string> names;  // Of those with no number.
    size_t gpus = 0;
  };
  std::map<std::string, Host> hosts;
  size_t left = 0;
  for (const Json gpu : gpus) {
    Host& host = hosts[TextOf(gpu["host"])];
    const std::string index = TextOf(gpu["gpu"]);
    int number = 0;
    if (absl::SimpleAtoi(index, &number) && number >= 0) {
      host.indexes.insert(number);
    } else if (std::string name = index.empty() ? TextOf(gpu["uuid"]) : index; !name.empty()) {
      host.names.push_back(std::move(name));
    }
    ++host.gpus;
    ++left;
  }
  const auto rest = [](size_t count) { return count == 0 ? "" : fmt::format(" and {} more", count); };
  std::string text;
  for (auto& [name, host] : hosts) {
    if (!host.indexes.empty()) host.names.insert(host.names.begin(), Ranges(host.indexes));
    const std::string list = fmt::to_string(fmt::join(host.names, ","));
    const size_t room = columns - rest(left - host.gpus).size();
    // The host's name gives way first, since nothing else tells which of its GPUs are meant.
    const std::string part =
        list.empty()   ? (name.empty() ? "the GPU" : name)
        : name.empty() ? "GPU " + list
                       : Clipped(name, std::max(room - std::min(room, Width(list) + 2), room / 2)) + ": " + list;
    if (!text.empty() && Width(text) + 2 + Width(part) > room) break;
    text += text.empty() ? Clipped(part, room) : "; " + part;
    left -= host.gpus;
  }
  return text + rest(left);
}

std::string OwnerOf(Json owner) {
  const std::string tenant = TextOf(owner["tenant"]);
  const std::string job = TextOf(owner["job"]);
  return tenant.empty() || job.empty() ? tenant + job : tenant + '/' + job;
}

class Screen {
 public:
  Screen(Json root, const ScreenOptions& options) : root_(root), options_(options) {
    for (const Json finding : JsonList(root["findings"])) {
      ++all_findings_;
      all_critical_ += IsCritical(finding) ? 1 : 0;
      if (IsAskedFor(finding)) findings_.push_back(finding);
    }
    critical_ = findings_.size() - std::ranges::stable_partition(findings_, IsCritical).size();
    is_shown_.resize(findings_.size());
    if (uint64_t(root["gpus"]) == 0) return;
    start_ms_ = TimeMsOf(root["start"]);
    end_ms_ = TimeMsOf(root["end"]);
  }

  Lines Make() {
    Lines lines = Head();
    const Lines blind_spots = BlindSpots();
    const size_t room = kScreenLines - lines.size() - blind_spots.size() - 1;
    if (options_.findings_max) {
      std::fill_n(is_shown_.begin(), std::min(*options_.findings_max, is_shown_.size()), true);
    } else if (Choose(0, findings_.size(), room); std::ranges::count(is_shown_, false) > 0) {
      std::fill(is_shown_.begin(), is_shown_.end(), false);
      // Many critical findings must not hide where the money goes.
      size_t left = room - Rest().size();
      left -= Choose(0, critical_, left * 3 / 5);
      left -= Choose(critical_, findings_.size(), left);
      Choose(0, critical_, left);
    }
    if (std::ranges::count(is_shown_, true) > 0) lines.emplace_back();
    for (size_t i = 0; i < findings_.size(); ++i) {
      if (is_shown_[i]) Append(lines, LinesOf(findings_[i]));
    }
    Append(lines, Rest());
    Append(lines, blind_spots);
    return lines;
  }

 private:
  static bool IsCritical(Json finding) { return std::string_view(finding["severity"]) == "critical"; }
  bool IsAskedFor(Json item) const {
    return options_.kinds.empty() || std::ranges::count(options_.kinds, std::string_view(item["kind"])) > 0;
  }
  std::string Money(double amount) const { return Amount(amount) + ' ' + Clipped(TextOf(totals_["currency"]), 8); }

  // Marks findings in their order for as long as they fit, and returns the lines that they take.
  size_t Choose(size_t begin, size_t end, size_t room) {
    size_t taken = 0;
    for (size_t i = begin; i < end; ++i) {
      if (is_shown_[i]) continue;
      const size_t lines = LinesOf(findings_[i]).size();
      if (taken + lines > room) break;
      taken += lines;
      is_shown_[i] = true;
    }
    return taken;
  }

  // With seconds only in a short range, and with the date only where it is not known.
  std::string Clock(int64_t time_ms, std::optional<int64_t> same_day_as_ms) const {
    const std::string text = FormatRfc3339(time_ms);
    const size_t t = text.find('T');
    const bool lacks_date = same_day_as_ms && FormatRfc3339(*same_day_as_ms).starts_with(text.substr(0, t));
    return (lacks_date ? "" : text.substr(0, t) + ' ') + text.substr(t + 1, end_ms_ - start_ms_ < kHourMs ? 8 : 5);
  }

  Lines Head() const {
    const uint64_t gpus = root_["gpus"];
    if (gpus == 0) {
      return {"No GPU was seen." +
              (all_findings_ == 0 ? "" : ' ' + Plural(all_findings_, "finding") + " in other series.")};
    }
    const bool is_blind = JsonList(root_["cannot_tell"]).size() > 0;
    const std::string found = all_findings_ > 0
                                  ? fmt::format("{}, {} critical", Plural(all_findings_, "finding"), all_critical_)
                              : is_blind ? "No findings, but not all could be judged"
                                         : "No findings";
    if (start_ms_ == end_ms_) {
      return {fmt::format("One snapshot of {}, at {} UTC.", Plural(gpus, "GPU"), Clock(start_ms_, std::nullopt)),
              found + '.'};
    }
    const double cost = totals_["cost"];
    const double hours = totals_["gpu_hours"];
    const double wasted_hours = totals_["wasted_gpu_hours"];
    const double kwh = totals_["energy_kwh"];
    const std::string seen = fmt::format("{} GPU-hours on {}{}", Amount(hours), Plural(gpus, "GPU"),
                                         kwh > 0 ? fmt::format(", which used {} kWh", Amount(kwh)) : "");
    // That no waste was found does not mean that there was none.
    Lines lines =
        Wrapped(wasted_hours > 0 ? fmt::format("Wasted {} of {}: {:.0f}% of {}.", Amount(totals_["wasted_cost"]),
                                               Money(cost), 100 * wasted_hours / hours, seen)
                                 : fmt::format("Spent {}: {}.", Money(cost), seen),
                "", 1);
    Append(lines, Wrapped(fmt::format("{}, from {} to {} UTC.", found, Clock(start_ms_, std::nullopt),
                                      Clock(end_ms_, start_ms_)),
                          "", 1));
    if (double price = 0; totals_["assumed_gpu_hour_price"].get(price) == simdjson::SUCCESS) {
      lines.push_back(
          fmt::format("{} a GPU-hour is an assumption; give your price with --gpu-hour-price.", Money(price)));
    }
    return lines;
  }

  std::string When(Json finding) const {
    const int64_t start_ms = TimeMsOf(finding["start"]);
    const int64_t end_ms = TimeMsOf(finding["end"]);
    const bool is_one_day = FloorDiv(start_ms_, kDayMs) == FloorDiv(end_ms_, kDayMs);
    const std::string start = Clock(start_ms, is_one_day ? std::optional(start_ms_) : std::nullopt);
    const int64_t unit_ms = end_ms - start_ms < 10 * kMinuteMs ? kSecondMs : kMinuteMs;
    const int64_t length_ms = (end_ms - start_ms + unit_ms / 2) / unit_ms * unit_ms;
    if (length_ms <= 0 || std::string_view(finding["kind"]) == "xid") return "At " + start;
    if (bool(finding["ongoing"])) return fmt::format("Since {} ({})", start, FormatDuration(length_ms));
    return fmt::format("{} to {} ({})", start, Clock(end_ms, start_ms), FormatDuration(length_ms));
  }

  Lines LinesOf(Json finding) const {
    const std::string cost = double(finding["cost"]) > 0 ? "  " + Money(finding["cost"]) : "";
    const std::string kind = (IsCritical(finding) ? "CRITICAL " : "") + Clipped(TextOf(finding["kind"]), 20);
    std::string owner = Clipped(OwnerOf(finding["owner"]), 30);
    if (!owner.empty()) owner = "  (" + owner + ')';
    const size_t room = kScreenColumns - Width(cost);
    const size_t gpu_columns = std::max<size_t>(room - std::min(room, Width(kind + owner) + 2), 24);
    std::string title = Clipped(fmt::format("{}  {}{}", kind, GpusOf(finding["gpus"], gpu_columns), owner), room);
    if (!cost.empty()) title.append(room - Width(title), ' ').append(cost);

    const bool repeats = finding["repeat_offender"].error() == simdjson::SUCCESS;
    Lines lines = {title};
    Append(lines, Wrapped(fmt::format("{}: {}{}", When(finding), TextOf(finding["summary"]),
                                      repeats ? " It is a repeat offender." : ""),
                          "  ", 3));
    Append(lines, Wrapped(TextOf(finding["action"]), "  > ", 2));
    return lines;
  }

  Lines Rest() const {
    std::map<std::string, std::pair<size_t, size_t>> by_kind;  // All, and the critical ones.
    size_t count = 0;
    double cost = 0;
    for (size_t i = 0; i < findings_.size(); ++i) {
      if (is_shown_[i]) continue;
      auto& [all, critical] = by_kind[TextOf(findings_[i]["kind"])];
      ++all;
      critical += i < critical_ ? 1 : 0;
      ++count;
      cost += double(findings_[i]["cost"]);
    }
    if (findings_.empty() && !options_.kinds.empty()) return {"", "None is of the kinds asked for."};
    if (count == 0) return {};
    std::vector<std::pair<std::string, std::pair<size_t, size_t>>> kinds(by_kind.begin(), by_kind.end());
    std::ranges::stable_sort(kinds, std::greater(),
                             [](const auto& kind) { return std::pair(kind.second.second, kind.second.first); });
    std::vector<std::string> parts;
    for (const auto& [kind, counts] : kinds) {
      parts.push_back(fmt::format("{}\t{}", counts.first, kind));
      if (counts.second > 0) parts.back() += fmt::format("\t({}\tcritical)", counts.second);
    }
    Lines lines = {""};
    Append(lines, Wrapped(fmt::format("{} more, for {}: {}.", count, Money(cost), fmt::join(parts, ", ")), "", 4));
    lines.emplace_back("See them with --kind KIND or --limit N, and their evidence and queries with --format json.");
    return lines;
  }

  // Kinds that are unknown for one reason share a line. If the fields to turn on make many, they all share one.
  Lines BlindSpots() const {
    struct Group {
      std::vector<std::string> kinds;
      std::vector<std::string> fields;
      uint64_t gpus_min = UINT64_MAX;
      uint64_t gpus_max = 0;
    };
    const auto add_once = [](std::vector<std::string>& list, std::string item) {
      if (std::ranges::count(list, item) == 0) list.push_back(std::move(item));
    };
    const auto fold = [&](bool joins_fields) {
      std::map<std::string, Group> groups;
      for (const Json spot : JsonList(root_["cannot_tell"])) {
        if (!IsAskedFor(spot)) continue;
        const JsonList fields = spot["fields"];
        Group& group = groups[joins_fields && fields.size() > 0 ? "" : TextOf(spot["reason"])];
        add_once(group.kinds, TextOf(spot["kind"]));
        for (const Json field : fields) add_once(group.fields, TextOf(field));
        group.gpus_min = std::min<uint64_t>(group.gpus_min, spot["gpus"]);
        group.gpus_max = std::max<uint64_t>(group.gpus_max, spot["gpus"]);
      }
      return groups;
    };
    std::map<std::string, Group> groups = fold(false);
    if (groups.empty()) return {};
    if (groups.size() > kBlindSpotsApartMax && !options_.findings_max) groups = fold(true);
    Lines lines = {"", "Cannot tell:"};
    for (const auto& [reason, group] : groups) {
      const std::string gpus =
          fmt::format(" on {}{}", group.gpus_min < group.gpus_max ? "up to " : "", Plural(group.gpus_max, "GPU"));
      const bool is_all = uint64_t(root_["gpus"]) == 0 && group.kinds.size() > 1;
      const std::string text =
          fmt::format("{}{}. {}", is_all ? "anything" : fmt::to_string(fmt::join(group.kinds, ", ")),
                      group.gpus_max == 0 ? "" : gpus,
                      reason.empty() ? fmt::format("Turn on {}.", fmt::join(group.fields, ", ")) : reason);
      Append(lines, Wrapped(text, "- ", reason.empty() ? 10 : 3));
    }
    const auto is_too_short = [](const auto& group) { return group.first.starts_with("Seen for less than"); };
    if (start_ms_ < end_ms_ && std::ranges::any_of(groups, is_too_short)) {
      lines.emplace_back("To judge a shorter recording, give a least duration such as --min-duration 10s.");
    }
    if (!options_.findings_max) lines.resize(std::min(lines.size(), kScreenLines / 2));
    return lines;
  }

  const Json root_;
  const ScreenOptions& options_;
  const Json totals_ = root_["totals"];
  int64_t start_ms_ = 0;
  int64_t end_ms_ = 0;
  size_t all_findings_ = 0;
  size_t all_critical_ = 0;
  std::vector<Json> findings_;  // Those asked for: the critical ones, and then the others, the dearest first.
  size_t critical_ = 0;
  std::vector<bool> is_shown_;
};

}  // namespace
}  // namespace screen

std::string DoctorScreen(const std::string& json, const ScreenOptions& options) try {
  simdjson::dom::parser parser;
  return fmt::format("{}\n", fmt::join(screen::Screen(parser.parse(json), options).Make(), "\n"));
} catch (const simdjson::simdjson_error& error) {
  throw Error(ErrorKind::kBadInput, fmt::format("the server's reply is not the answer of a doctor: {}", error.what()));
}

}  // namespace kiln::cli

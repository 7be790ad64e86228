#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "base/escapes.h"
#include "base/time.h"
#include "columnar/columns.h"
#include "columnar/sample_writer.h"

namespace kiln::columnar {
namespace {

class CsvWriter : public SampleWriter {
 public:
  CsvWriter(Output output, std::vector<std::string> label_names)
      : output_(std::move(output)),
        columns_(std::move(label_names)),
        held_(fmt::format("{},{}", kTimeColumn, kValueColumn)) {
    for (const std::string& name : columns_.names()) held_ += ',' + CsvCell(name);
    held_ += '\n';
  }

  void Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
           std::span<const double> values) override {
    std::string texts;
    size_t cells = 0;
    columns_.ForEachText(metric, label_key, [&](size_t column, std::string_view text) {
      texts.append(column + 1 - std::exchange(cells, column + 1), ',').append(CsvCell(text));
    });
    texts.append(columns_.names().size() - cells, ',').push_back('\n');

    for (size_t row = 0; row < values.size(); ++row) {
      AppendTime(times_ms[row]);
      AppendValue(values[row]);
      held_ += texts;
      if (held_.size() >= kHeldBytesMax) Deliver();
    }
  }

  void Finish() override { Deliver(); }

 private:
  static constexpr size_t kHeldBytesMax = 1 << 20;

  // Always with milliseconds, so that a reader which guesses the column's form from its first rows guesses right.
  void AppendTime(int64_t time_ms) {
    const int64_t of_day_ms = (time_ms % kDayMs + kDayMs) % kDayMs;
    if (midnight_ms_ != time_ms - of_day_ms) {
      midnight_ms_ = time_ms - of_day_ms;
      date_ = FormatRfc3339(time_ms);
      date_.resize(date_.find('T'));
    }
    held_ += date_;
    held_.append(scratch_.data(),
                 fmt::format_to(scratch_.data(), FMT_COMPILE("T{:02}:{:02}:{:02}.{:03}Z,"), of_day_ms / kHourMs,
                                of_day_ms / kMinuteMs % 60, of_day_ms / kSecondMs % 60, of_day_ms % kSecondMs));
  }

  void AppendValue(double value) {
    if (std::isfinite(value)) {
      held_.append(scratch_.data(), fmt::format_to(scratch_.data(), FMT_COMPILE("{}"), value));
    } else if (!IsStale(value)) {
      held_ += std::isnan(value) ? "NaN" : value > 0 ? "Inf" : "-Inf";
    }
  }

  void Deliver() {
    output_(held_);
    held_.clear();
  }

  Output output_;
  TextColumns columns_;
  std::string held_;
  std::optional<int64_t> midnight_ms_;  // Of `date_`.
  std::string date_;
  std::array<char, 32> scratch_ = {};
};

}  // namespace

std::unique_ptr<SampleWriter> NewCsvWriter(Output output, std::vector<std::string> label_names) {
  return std::make_unique<CsvWriter>(std::move(output), std::move(label_names));
}

}  // namespace kiln::columnar

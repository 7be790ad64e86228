#include "columnar/sample_writer.h"

#include <algorithm>
#include <utility>

namespace kiln::columnar {
namespace {

// Cuts the rows into row groups.
class GroupingParquetWriter : public SampleWriter {
 public:
  GroupingParquetWriter(Output output, std::vector<std::string> label_names)
      : file_(std::move(output), std::move(label_names)) {}

  void Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
           std::span<const double> values) override {
    for (size_t at = 0; at < values.size();) {
      const size_t count = std::min(values.size() - at, rows_max_ - rows_);
      file_.Add(metric, label_key, times_ms.subspan(at, count), values.subspan(at, count));
      at += count;
      rows_ += count;
      text_bytes_ += metric.size() + label_key.size();
      if (rows_ == rows_max_ || text_bytes_ >= kTextBytesMax) EndRowGroup();
    }
  }

  void Finish() override {
    if (rows_ > 0) EndRowGroup();
    file_.Finish();
  }

 private:
  static constexpr size_t kTextBytesMax = 32 << 20;
  static constexpr size_t kGroupsOfOneSize = 256;
  static constexpr size_t kRowsMax = 2 << 20;

  // The footer is held in memory, with about a kilobyte for each column of each group, so a long file's groups grow.
  void EndRowGroup() {
    file_.EndRowGroup();
    rows_ = text_bytes_ = 0;
    if (++groups_ % kGroupsOfOneSize == 0) rows_max_ = std::min(2 * rows_max_, kRowsMax);
  }

  ParquetWriter file_;
  size_t rows_max_ = 128 << 10;
  size_t groups_ = 0;
  size_t rows_ = 0;
  size_t text_bytes_ = 0;
};

}  // namespace

std::unique_ptr<SampleWriter> NewParquetWriter(Output output, std::vector<std::string> label_names) {
  return std::make_unique<GroupingParquetWriter>(std::move(output), std::move(label_names));
}

const FileFormat* FindFileFormat(std::string_view name) {
  const auto* format = std::ranges::find(kFileFormats, name, &FileFormat::name);
  return format == kFileFormats.end() ? nullptr : format;
}

}  // namespace kiln::columnar

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/table_builder.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/exception.h>

#include <algorithm>
#include <utility>

#include "columnar/columns.h"
#include "columnar/held_output.h"
#include "columnar/sample_writer.h"

namespace kiln::columnar {
namespace {

// Arrow's IPC file. Its text is not dictionary-coded, because a file's dictionaries can only grow.
class ArrowWriter : public SampleWriter {
 public:
  ArrowWriter(Output output, std::vector<std::string> label_names)
      : output_(std::move(output)), columns_(std::move(label_names)) {
    arrow::FieldVector fields = {
        arrow::field(std::string(kTimeColumn), arrow::timestamp(arrow::TimeUnit::MILLI, "UTC"), /*nullable=*/false),
        arrow::field(std::string(kValueColumn), arrow::float64(), /*nullable=*/false)};
    for (const std::string& name : columns_.names()) {
      fields.push_back(arrow::field(name, arrow::utf8(), /*nullable=*/name != kMetricNameLabel));
    }
    const auto schema = arrow::schema(
        std::move(fields), arrow::key_value_metadata({std::string(kVersionKey)}, {std::to_string(kFormatVersion)}));
    arrow::ipc::IpcWriteOptions options;
    options.memory_pool = arrow::system_memory_pool();
    options.use_threads = false;
    PARQUET_ASSIGN_OR_THROW(options.codec, arrow::util::Codec::Create(arrow::Compression::ZSTD));
    PARQUET_ASSIGN_OR_THROW(file_, arrow::ipc::MakeFileWriter(&output_, schema, options));
    PARQUET_ASSIGN_OR_THROW(batch_, arrow::RecordBatchBuilder::Make(schema, options.memory_pool, 1));
  }

  void Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
           std::span<const double> values) override {
    std::vector<std::string_view> texts(columns_.names().size());
    columns_.ForEachText(metric, label_key, [&](size_t column, std::string_view text) { texts[column] = text; });
    const size_t row_bytes =
        sizeof(int64_t) + sizeof(double) + texts.size() * sizeof(int32_t) + metric.size() + label_key.size();

    for (size_t at = 0; at < values.size();) {
      const auto count = static_cast<int64_t>(std::min(values.size() - at, CeilDiv(kBatchBytes - bytes_, row_bytes)));
      PARQUET_THROW_NOT_OK(batch_->GetFieldAs<arrow::TimestampBuilder>(0)->AppendValues(&times_ms[at], count));
      PARQUET_THROW_NOT_OK(batch_->GetFieldAs<arrow::DoubleBuilder>(1)->AppendValues(&values[at], count));
      for (size_t column = 0; column < texts.size(); ++column) {
        Repeat(texts[column], count, *batch_->GetFieldAs<arrow::StringBuilder>(static_cast<int>(2 + column)));
      }
      at += count;
      bytes_ += count * row_bytes;
      if (bytes_ >= kBatchBytes) EndBatch();
    }
  }

  void Finish() override {
    if (bytes_ > 0) EndBatch();
    PARQUET_THROW_NOT_OK(file_->Close());
    output_.Deliver();
  }

 private:
  static constexpr size_t kBatchBytes = 16 << 20;

  static void Repeat(std::string_view text, int64_t count, arrow::StringBuilder& column) {
    if (text.empty()) {
      PARQUET_THROW_NOT_OK(column.AppendNulls(count));
      return;
    }
    PARQUET_THROW_NOT_OK(column.Reserve(count));
    PARQUET_THROW_NOT_OK(column.ReserveData(count * std::ssize(text)));
    for (; count > 0; --count) column.UnsafeAppend(text);
  }

  void EndBatch() {
    PARQUET_ASSIGN_OR_THROW(const auto batch, batch_->Flush());
    PARQUET_THROW_NOT_OK(file_->WriteRecordBatch(*batch));
    bytes_ = 0;
    output_.Deliver();
  }

  HeldOutput output_;
  TextColumns columns_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> file_;
  std::unique_ptr<arrow::RecordBatchBuilder> batch_;
  size_t bytes_ = 0;  // Of the open batch.
};

}  // namespace

std::unique_ptr<SampleWriter> NewArrowWriter(Output output, std::vector<std::string> label_names) {
  return std::make_unique<ArrowWriter>(std::move(output), std::move(label_names));
}

}  // namespace kiln::columnar

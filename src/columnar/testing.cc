#include "columnar/testing.h"

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

namespace kiln::columnar {
namespace {

std::shared_ptr<arrow::io::BufferReader> FileOf(std::string_view bytes) {
  return std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
}

FileContents Headed(const arrow::Schema& schema) {
  FileContents contents;
  for (const auto& field : schema.fields()) contents.columns.push_back(field->ToString());
  return contents;
}

void AppendRows(const arrow::RecordBatch& batch, std::vector<FileRow>& rows) {
  PARQUET_THROW_NOT_OK(batch.ValidateFull());
  const size_t first = rows.size();
  for (int64_t row = 0; row < batch.num_rows(); ++row) {
    rows.push_back({.time_ms = batch.column_data(0)->GetValues<int64_t>(1)[row],
                    .value_bits = batch.column_data(1)->GetValues<uint64_t>(1)[row]});
  }
  for (int column = 2; column < batch.num_columns(); ++column) {
    const auto& texts = dynamic_cast<const arrow::StringArray&>(*batch.column(column));
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      if (texts.IsValid(row)) rows[first + row].texts[batch.column_name(column)] = texts.GetView(row);
    }
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const FileRow& row) {
  for (const auto& [column, text] : row.texts) out << column << '=' << text << ' ';
  return out << fmt::format("at {} is {:#x}", row.time_ms, row.value_bits);
}

FileContents ReadParquetFile(std::string_view bytes) {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties without_threads;
  without_threads.set_pre_buffer(false);
  parquet::arrow::FileReaderBuilder builder;
  PARQUET_THROW_NOT_OK(builder.Open(FileOf(bytes), properties));
  PARQUET_ASSIGN_OR_THROW(const auto file, builder.properties(without_threads)->Build());
  PARQUET_ASSIGN_OR_THROW(const auto batches, file->GetRecordBatchReader());
  FileContents contents = Headed(*batches->schema());
  for (const auto& batch : *batches) {
    PARQUET_THROW_NOT_OK(batch.status());
    AppendRows(**batch, contents.rows);
  }
  return contents;
}

FileContents ReadArrowFile(std::string_view bytes) {
  arrow::ipc::IpcReadOptions options;
  options.use_threads = false;
  PARQUET_ASSIGN_OR_THROW(const auto file, arrow::ipc::RecordBatchFileReader::Open(FileOf(bytes), options));
  FileContents contents = Headed(*file->schema());
  for (int index = 0; index < file->num_record_batches(); ++index) {
    PARQUET_ASSIGN_OR_THROW(const auto batch, file->ReadRecordBatch(index));
    AppendRows(*batch, contents.rows);
  }
  return contents;
}

}  // namespace kiln::columnar

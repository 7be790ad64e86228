#include "ingest/parquet_events.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "ingest/arrow_column.h"
#include "ingest/arrow_events.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

constexpr int64_t kParquetBatchCells = 1 << 20;
constexpr int64_t kParquetBufferBytes = 64 << 10;  // For each column.

class ArrowInputFile : public arrow::io::RandomAccessFile {
 public:
  explicit ArrowInputFile(InputFile file) : file_(std::move(file)) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return static_cast<int64_t>(file_.size()); }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Read(int64_t bytes, void* out) override try {
    const auto count =
        static_cast<int64_t>(file_.ReadAt(position_, {static_cast<char*>(out), static_cast<size_t>(bytes)}));
    position_ += count;
    return count;
  } catch (const Error& error) {
    return arrow::Status::IOError(error.what());
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
    bytes = std::clamp<int64_t>(static_cast<int64_t>(file_.size()) - position_, 0, std::max<int64_t>(bytes, 0));
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(bytes, arrow::system_memory_pool()));
    ARROW_RETURN_NOT_OK(Read(bytes, buffer->mutable_data()));
    return buffer;
  }

 private:
  InputFile file_;
  int64_t position_ = 0;
};

std::unique_ptr<parquet::arrow::FileReader> OpenParquet(const InputFile& file) try {
  parquet::ReaderProperties pages(arrow::system_memory_pool());
  pages.set_page_checksum_verification(true);
  pages.enable_buffered_stream();
  pages.set_buffer_size(kParquetBufferBytes);
  parquet::arrow::FileReaderBuilder builder;
  PARQUET_THROW_NOT_OK(builder.Open(std::make_shared<ArrowInputFile>(file), pages));

  const parquet::SchemaDescriptor& schema = *builder.raw_reader()->metadata()->schema();
  parquet::ArrowReaderProperties batches(/*use_threads=*/false);
  batches.set_pre_buffer(false);
  batches.set_batch_size(kParquetBatchCells / (schema.num_columns() + 1) + 1);
  batches.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MILLI);
  for (int column = 0; column < schema.num_columns(); ++column) {
    // Or each row would get its own copy of each label.
    batches.set_read_dictionary(column, schema.Column(column)->physical_type() == parquet::Type::BYTE_ARRAY);
  }
  PARQUET_ASSIGN_OR_THROW(auto reader, builder.memory_pool(arrow::system_memory_pool())->properties(batches)->Build());
  return reader;
} catch (const parquet::ParquetException& error) {
  throw Error(ErrorKind::kBadInput, fmt::format("the Parquet file is damaged or cut short: {}", error.what()));
}

// Counts down `rows` for those that it decodes.
arrow::Status DecodeParquetRowGroup(parquet::arrow::FileReader& reader, int group, const std::vector<int>& columns,
                                    RecordBatchDecoder& decoder, int64_t& rows) try {
  ARROW_ASSIGN_OR_RAISE(const auto batches, reader.GetRecordBatchReader({group}, columns));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::RecordBatch> batch, batches->Next());
    if (!batch) return rows > 0 ? arrow::Status::Invalid("it has too few rows") : arrow::Status::OK();
    ARROW_RETURN_NOT_OK(batch->Validate());
    decoder.Add(*batch);
    rows -= batch->num_rows();
  }
} catch (const parquet::ParquetException& error) {
  return arrow::Status::Invalid(error.what());
}

}  // namespace

// The fifth byte starts a page's header or the footer, so a text that starts with PAR1 is not taken.
bool IsParquet(const Input& input) {
  std::array<char, 5> head = {};
  return input()->Read(head) == head.size() && std::string_view(head.data(), 4) == "PAR1" && head[4] == '\x15';
}

Report DecodeParquet(const InputFile& file, const EventOptions& options, Sink& sink) {
  const std::unique_ptr<parquet::arrow::FileReader> reader = OpenParquet(file);
  const std::shared_ptr<parquet::FileMetaData> footer = reader->parquet_reader()->metadata();

  std::vector<int> columns;
  arrow::FieldVector fields;
  std::vector<std::string> notes;
  for (const parquet::arrow::SchemaField& column : reader->manifest().schema_fields) {
    if (column.is_leaf() && KindOf(*column.field->type()) != ArrowKind::kOther) {
      columns.push_back(column.column_index);
      fields.push_back(column.field);
    } else {
      notes.push_back(fmt::format("the column {} is left out, since it has the type {}", Excerpt(column.field->name()),
                                  Excerpt(column.field->type()->ToString())));
    }
  }

  RecordBatchDecoder decoder(arrow::Schema(std::move(fields)), options, sink);
  Report damage;
  int64_t rows_through_group = 0;
  for (int group = 0; group < footer->num_row_groups(); ++group) {
    int64_t rows = footer->RowGroup(group)->num_rows();
    rows_through_group += rows;
    const arrow::Status status = DecodeParquetRowGroup(*reader, group, columns, decoder, rows);
    if (status.ok()) continue;
    damage.Reject(rows_through_group - rows + 1,
                  fmt::format("row group {} is damaged: {}", group + 1, status.message()), std::max<int64_t>(rows, 1));
  }

  Report report = decoder.Finish();
  report.format = "Parquet";
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
  if (damage.ok()) return report;
  // The decoder's numbers for rows no longer count those that were lost, and the loss matters more.
  report.rejected_events += damage.rejected_events;
  report.first_bad_line = damage.first_bad_line;
  report.first_bad_reason = damage.first_bad_reason;
  return report;
}

}  // namespace kiln::ingest

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>
#include <crc32c/crc32c.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>
#include <parquet/encoding.h>
#include <parquet/exception.h>
#include <parquet/file_writer.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>

#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "columnar/columns.h"
#include "columnar/dictionary_pages.h"
#include "columnar/held_output.h"
#include "columnar/parquet_file.h"

// Arrow's page writer and footer are used directly, because its column writer fixes a column's encoding for the whole
// file, and takes text only row by row.
namespace kiln::columnar {
namespace {

using parquet::Encoding;

constexpr std::string_view kMagic = "PAR1";
constexpr int kZstdLevel = 1;  // Level 3 takes twice as long, to save 2% of a page of values.
// A column of a row group is one page, whose size must fit 31 bits.
constexpr size_t kPageBytesMax = size_t{1} << 30;

std::shared_ptr<parquet::schema::GroupNode> SchemaOf(const TextColumns& texts) {
  using parquet::LogicalType;
  using parquet::Repetition;
  using parquet::schema::PrimitiveNode;
  parquet::schema::NodeVector fields = {
      PrimitiveNode::Make(std::string(kTimeColumn), Repetition::REQUIRED,
                          LogicalType::Timestamp(/*is_adjusted_to_utc=*/true, LogicalType::TimeUnit::MILLIS),
                          parquet::Type::INT64),
      PrimitiveNode::Make(std::string(kValueColumn), Repetition::REQUIRED, parquet::Type::DOUBLE)};
  for (const std::string& name : texts.names()) {
    fields.push_back(PrimitiveNode::Make(name, name == kMetricNameLabel ? Repetition::REQUIRED : Repetition::OPTIONAL,
                                         LogicalType::String(), parquet::Type::BYTE_ARRAY));
  }
  return std::static_pointer_cast<parquet::schema::GroupNode>(
      parquet::schema::GroupNode::Make("schema", Repetition::REQUIRED, fields));
}

// Writes one column of a row group: its dictionary if it has one, then its only data page.
class ChunkWriter {
 public:
  ChunkWriter(std::shared_ptr<HeldOutput> output, parquet::ColumnChunkMetaDataBuilder* metadata,
              arrow::ResizableBuffer& scratch)
      : metadata_(*metadata),
        scratch_(scratch),
        pages_(parquet::PageWriter::Open(std::move(output), parquet::Compression::ZSTD, metadata, -1, -1,
                                         arrow::system_memory_pool(), /*buffered_row_group=*/false, nullptr, nullptr,
                                         /*page_write_checksum_enabled=*/true, nullptr, nullptr,
                                         parquet::CodecOptions(kZstdLevel))) {}

  const parquet::ColumnDescriptor* column() const { return metadata_.descr(); }
  int64_t uncompressed_bytes() const { return uncompressed_bytes_; }

  // `values` holds each of the column's values at least once.
  template <typename Type>
  void Summarize(std::span<const typename Type::c_type> values, uint32_t nulls) {
    const auto statistics = parquet::MakeStatistics<Type>(column(), arrow::system_memory_pool());
    statistics->Update(values.data(), std::ssize(values), nulls);
    parquet::EncodedStatistics encoded = statistics->Encode();
    encoded.ApplyStatSizeLimits(parquet::DEFAULT_MAX_STATISTICS_SIZE);
    encoded.set_is_signed(column()->sort_order() == parquet::SortOrder::SIGNED);
    metadata_.SetStatistics(encoded);
  }

  void WriteDictionary(std::string_view page, size_t entries) {
    KILN_CHECK(page.size() <= kPageBytesMax);
    uncompressed_bytes_ += pages_->WriteDictionaryPage(
        {std::make_shared<arrow::Buffer>(page), static_cast<int32_t>(entries), Encoding::PLAIN});
  }

  void WriteData(std::string_view page, uint32_t rows, Encoding::type encoding) {
    pages_->Compress(arrow::Buffer(page), &scratch_);
    uncompressed_bytes_ += pages_->WriteDataPage(
        parquet::DataPageV1(std::make_shared<arrow::Buffer>(std::string_view(scratch_)), static_cast<int32_t>(rows),
                            encoding, Encoding::RLE, Encoding::RLE, std::ssize(page)));
    pages_->Close(/*has_dictionary=*/encoding == Encoding::RLE_DICTIONARY, /*fallback=*/false);
  }

  template <typename Type>
  void Encode(std::span<const typename Type::c_type> values, Encoding::type encoding) {
    const auto encoder = parquet::MakeTypedEncoder<Type>(encoding, false, column(), arrow::system_memory_pool());
    encoder->Put(values.data(), static_cast<int>(values.size()));
    Summarize<Type>(values, 0);
    WriteData(std::string_view(*encoder->FlushValues()), values.size(), encoding);
  }

 private:
  parquet::ColumnChunkMetaDataBuilder& metadata_;
  arrow::ResizableBuffer& scratch_;
  std::unique_ptr<parquet::PageWriter> pages_;
  int64_t uncompressed_bytes_ = 0;
};

void WriteValues(std::span<const double> values, ValueDictionary& dictionary, ChunkWriter& chunk) {
  if (!dictionary.Encode(values)) return chunk.Encode<parquet::DoubleType>(values, Encoding::BYTE_STREAM_SPLIT);
  chunk.Summarize<parquet::DoubleType>(dictionary.entries(), 0);
  chunk.WriteDictionary(AsChars(dictionary.entries()), dictionary.entries().size());
  chunk.WriteData(dictionary.page(), values.size(), Encoding::RLE_DICTIONARY);
}

void WriteText(const TextRuns& runs, uint32_t rows, ChunkWriter& chunk) {
  const std::vector<parquet::ByteArray> entries(runs.entries().begin(), runs.entries().end());
  chunk.Summarize<parquet::ByteArrayType>(entries, rows - runs.present_rows());
  if (!entries.empty()) chunk.WriteDictionary(runs.DictionaryPage(), entries.size());
  chunk.WriteData(runs.DataPage(rows, chunk.column()->max_definition_level() > 0), rows,
                  entries.empty() ? Encoding::PLAIN : Encoding::RLE_DICTIONARY);
}

}  // namespace

class ParquetWriter::Parts {
 public:
  Parts(Output output, std::vector<std::string> label_names)
      : output_(std::make_shared<HeldOutput>(std::move(output))),
        columns_(std::move(label_names)),
        texts_(columns_.names().size()),
        scratch_(parquet::AllocateBuffer(arrow::system_memory_pool())) {
    schema_.Init(SchemaOf(columns_));
    footer_ = parquet::FileMetaDataBuilder::Make(
        &schema_, parquet::WriterProperties::Builder().compression(parquet::Compression::ZSTD)->build());
    PARQUET_THROW_NOT_OK(output_->Write(kMagic));
  }

  void Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
           std::span<const double> values) {
    KILN_CHECK(times_ms.size() == values.size());
    KILN_CHECK((samples_.size() + values.size()) * sizeof(double) <= kPageBytesMax);
    if (values.empty()) return;
    columns_.ForEachText(metric, label_key, [&](size_t column, std::string_view text) {
      texts_[column].Add(samples_.size(), values.size(), text);
    });
    samples_.times_ms.insert(samples_.times_ms.end(), times_ms.begin(), times_ms.end());
    samples_.values.insert(samples_.values.end(), values.begin(), values.end());
  }

  RowGroup EndRowGroup() {
    KILN_CHECK(!samples_.empty() && footer_ != nullptr);
    RowGroup group{.offset = output_->position(), .rows = static_cast<uint32_t>(samples_.size())};
    parquet::RowGroupMetaDataBuilder& metadata = *footer_->AppendRowGroup();
    int64_t uncompressed_bytes = 0;
    const auto write_column = [&](const auto& write) {
      const uint64_t begin = output_->position();
      ChunkWriter chunk(output_, metadata.NextColumnChunk(), *scratch_);
      write(chunk);
      uncompressed_bytes += chunk.uncompressed_bytes();
      return output_->position() - begin;
    };

    group.time_bytes = write_column([&](ChunkWriter& chunk) {
      chunk.Encode<parquet::Int64Type>(samples_.times_ms, Encoding::DELTA_BINARY_PACKED);
    });
    group.value_bytes = write_column([&](ChunkWriter& chunk) { WriteValues(samples_.values, dictionary_, chunk); });
    group.checksum = crc32c::Crc32c(output_->Since(group.offset).data(), group.bytes());
    for (TextRuns& runs : texts_) {
      write_column([&](ChunkWriter& chunk) { WriteText(runs, group.rows, chunk); });
      runs.Clear();
    }
    metadata.set_num_rows(group.rows);
    metadata.Finish(uncompressed_bytes);
    samples_.Clear();
    output_->Deliver();
    return group;
  }

  void Finish() {
    KILN_CHECK(samples_.empty() && footer_ != nullptr);
    const auto notes = arrow::key_value_metadata({std::string(kVersionKey)}, {std::to_string(kFormatVersion)});
    parquet::WriteFileMetaData(*std::exchange(footer_, nullptr)->Finish(notes), output_.get());
    output_->Deliver();
  }

 private:
  std::shared_ptr<HeldOutput> output_;
  TextColumns columns_;
  parquet::SchemaDescriptor schema_;
  std::unique_ptr<parquet::FileMetaDataBuilder> footer_;  // Null once it is written.

  // The open row group.
  Samples samples_;
  std::vector<TextRuns> texts_;

  ValueDictionary dictionary_;
  std::shared_ptr<arrow::ResizableBuffer> scratch_;
};

ParquetWriter::ParquetWriter(Output output, std::vector<std::string> label_names)
    : parts_(std::make_unique<Parts>(std::move(output), std::move(label_names))) {}

ParquetWriter::~ParquetWriter() = default;

void ParquetWriter::Add(std::string_view metric, std::string_view label_key, std::span<const int64_t> times_ms,
                        std::span<const double> values) {
  parts_->Add(metric, label_key, times_ms, values);
}

RowGroup ParquetWriter::EndRowGroup() { return parts_->EndRowGroup(); }

void ParquetWriter::Finish() { parts_->Finish(); }

}  // namespace kiln::columnar

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <crc32c/crc32c.h>
#include <fmt/format.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>
#include <parquet/exception.h>
#include <zstd.h>

#include <new>
#include <utility>

#include "base/error.h"
#include "columnar/dictionary_pages.h"
#include "columnar/parquet_file.h"

namespace kiln::columnar {
namespace {

// Without the doubling or the copy of a plain resize.
template <typename Buffer>
void MakeRoom(Buffer& buffer, size_t size) {
  if (buffer.capacity() < size) Buffer().swap(buffer);
  buffer.resize(size);
}

}  // namespace

class Inflater {
 public:
  Inflater() {
    if (context_ == nullptr) throw std::bad_alloc();
  }

  // Each result lasts until the next call of the same function.
  std::string_view Data(const parquet::DataPage& page) {
    constexpr int64_t kRowBytesMax = 2 * sizeof(double);
    constexpr int64_t kPaddingBytesMax = 16 << 10;
    if (page.uncompressed_size() > page.num_values() * kRowBytesMax + kPaddingBytesMax) {
      throw Error(ErrorKind::kCorrupt, "a page is too large for its rows");
    }
    if (std::cmp_less(data_.size(), page.uncompressed_size())) MakeRoom(data_, page.uncompressed_size());
    return {data_.data(), Inflate(page, data_.data(), data_.size())};
  }
  std::span<const double> Entries(const parquet::DictionaryPage& page) {
    if (std::cmp_less(entries_.size(), page.num_values())) MakeRoom(entries_, page.num_values());
    return {entries_.data(), Inflate(page, entries_.data(), entries_.size() * sizeof(double)) / sizeof(double)};
  }

 private:
  size_t Inflate(const parquet::Page& page, void* out, size_t capacity) {
    const size_t bytes = ZSTD_decompressDCtx(context_.get(), out, capacity, page.data(), page.size());
    if (ZSTD_isError(bytes)) throw Error(ErrorKind::kCorrupt, ZSTD_getErrorName(bytes));
    return bytes;
  }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string data_;
  std::vector<double> entries_;
};

namespace {

template <typename Type>
void DecodeColumn(std::string_view bytes, Inflater& inflater, std::span<typename Type::c_type> rows) {
  // Told that the pages are not compressed, Arrow hands them over as they lie, and allocates nothing for them.
  const auto pages = parquet::PageReader::Open(
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes)), std::ssize(rows),
      parquet::Compression::UNCOMPRESSED, parquet::ReaderProperties(arrow::system_memory_pool()));
  std::shared_ptr<parquet::Page> page = pages->NextPage();
  std::span<const double> entries;
  if (const auto* dictionary = dynamic_cast<const parquet::DictionaryPage*>(page.get())) {
    if (std::cmp_greater(dictionary->num_values(), rows.size())) {
      throw Error(ErrorKind::kCorrupt, "a dictionary is too large for its rows");
    }
    entries = inflater.Entries(*dictionary);
    page = pages->NextPage();
  }
  const auto* data = dynamic_cast<const parquet::DataPageV1*>(page.get());
  const int count = static_cast<int>(rows.size());
  if (data == nullptr || data->num_values() != count) throw Error(ErrorKind::kCorrupt, "it has another number of rows");

  const std::string_view encoded = inflater.Data(*data);
  if constexpr (std::is_same_v<Type, parquet::DoubleType>) {
    if (!entries.empty()) return ValueDictionary::Decode(entries, encoded, rows);
  }
  const auto decoder = parquet::MakeTypedDecoder<Type>(data->encoding(), nullptr, arrow::system_memory_pool());
  decoder->SetData(count, reinterpret_cast<const uint8_t*>(encoded.data()), static_cast<int>(encoded.size()));
  if (decoder->Decode(rows.data(), count) != count) throw Error(ErrorKind::kCorrupt, "a page ends too early");
}

}  // namespace

struct RowGroupDecoder::Buffers {
  Inflater inflater;
  Samples samples;
};

RowGroupDecoder::RowGroupDecoder() : buffers_(std::make_unique<Buffers>()) {}
RowGroupDecoder::~RowGroupDecoder() = default;

const Samples& RowGroupDecoder::Decode(const RowGroup& group, std::string_view bytes) {
  const auto damaged = [&](std::string_view why) {
    return Error(ErrorKind::kCorrupt, fmt::format("the row group at byte {} is damaged: {}", group.offset, why));
  };
  if (bytes.size() != group.bytes()) throw damaged(fmt::format("it has {} bytes, not {}", bytes.size(), group.bytes()));
  if (crc32c::Crc32c(bytes.data(), bytes.size()) != group.checksum) throw damaged("its checksum is wrong");
  if (group.rows == 0 || group.rows > kRowGroupRowsMax) throw damaged(fmt::format("it has {} rows", group.rows));

  auto& [inflater, samples] = *buffers_;
  MakeRoom(samples.times_ms, group.rows);
  MakeRoom(samples.values, group.rows);
  try {
    DecodeColumn<parquet::Int64Type>(bytes.substr(0, group.time_bytes), inflater, samples.times_ms);
    DecodeColumn<parquet::DoubleType>(bytes.substr(group.time_bytes), inflater, samples.values);
  } catch (const parquet::ParquetException& error) {
    throw damaged(error.what());
  } catch (const Error& error) {
    throw damaged(error.what());
  }
  return samples;
}

}  // namespace kiln::columnar

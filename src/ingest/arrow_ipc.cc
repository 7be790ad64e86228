#include "ingest/arrow_ipc.h"

#include <arrow/array/array_dict.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <arrow/util/future.h>
#include <arrow/util/int_util.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ingest/arrow_events.h"

namespace kiln::ingest {
namespace {

constexpr std::string_view kArrowFileMagic = "ARROW1";
constexpr std::string_view kArrowStreamMagic = "\xff\xff\xff\xff";
// What one record batch of a file may take, with the dictionaries.
constexpr uint64_t kRecordBatchBytesMax = uint64_t{2} << 30;
// Input up to this size is kept once it has been checked, and more is read again.
constexpr int64_t kKeptBytesMax = 32 << 20;
constexpr size_t kKeptColumnsMax = 1 << 14;

bool StartsWithMagic(const Input& input, std::string_view magic) {
  std::array<char, 8> head = {};
  return std::string_view(head.data(), input()->Read(head)).starts_with(magic);
}

[[noreturn]] void FailArrowInput(std::string_view why) {
  constexpr size_t kCauseBytesMax = 200;
  std::string cause(why.substr(0, std::min(why.find('\n'), kCauseBytesMax)));
  std::ranges::replace_if(cause, [](char c) { return c < ' ' || c > '~'; }, '?');
  throw Error(ErrorKind::kBadInput, "the input is not valid Arrow IPC, or is cut short: " + cause);
}

// Refuses allocations beyond an allowance, since a compressed buffer may claim any size.
class AllowancePool : public arrow::ProxyMemoryPool {
 public:
  explicit AllowancePool(uint64_t bytes_max) : ProxyMemoryPool(arrow::system_memory_pool()), bytes_max_(bytes_max) {}

  bool has_refused() const { return has_refused_; }
  // From now on, what has been freed no longer counts.
  void Renew() { spent_ = bytes_allocated(); }

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override {
    ARROW_RETURN_NOT_OK(Spend(size));
    return ProxyMemoryPool::Allocate(size, alignment, out);
  }
  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment, uint8_t** memory) override {
    if (new_size > old_size) ARROW_RETURN_NOT_OK(Spend(new_size - old_size));
    return ProxyMemoryPool::Reallocate(old_size, new_size, alignment, memory);
  }

 private:
  arrow::Status Spend(int64_t bytes) {
    has_refused_ |= std::cmp_greater(bytes, bytes_max_ - spent_);
    if (has_refused_) return arrow::Status::CapacityError("past the limit");
    spent_ += bytes;
    return arrow::Status::OK();
  }

  uint64_t bytes_max_;
  uint64_t spent_ = 0;
  bool has_refused_ = false;
};

// An Input as Arrow reads it. To go back it starts again, which a sound file needs only a few times.
class RewindingFile : public arrow::io::RandomAccessFile {
 public:
  // Borrows `input` and `pool`.
  RewindingFile(const Input& input, int64_t size, arrow::MemoryPool& pool) : input_(input), size_(size), pool_(pool) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Result<int64_t> GetSize() override { return size_; }

  arrow::Status Seek(int64_t position) override {
    constexpr int64_t kPassesMax = 8;
    constexpr int64_t kSkipBytes = 64 << 10;
    if (position < 0 || position > size_) return arrow::Status::Invalid("a block lies outside the file");
    if (position < position_) {
      rewound_bytes_ += std::exchange(position_, 0);
      if (rewound_bytes_ > kPassesMax * size_) return arrow::Status::Invalid("its blocks overlap or are out of order");
      stream_ = input_();
    }
    std::vector<char> skipped(std::min(position - position_, kSkipBytes));
    while (position_ < position) {
      ARROW_RETURN_NOT_OK(Read(std::min(position - position_, kSkipBytes), skipped.data()));
    }
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    const auto wanted = static_cast<size_t>(std::clamp<int64_t>(count, 0, size_ - position_));
    if (stream_->Read({static_cast<char*>(out), wanted}) != wanted) return arrow::Status::IOError("it has shrunk");
    position_ += static_cast<int64_t>(wanted);
    return static_cast<int64_t>(wanted);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(std::clamp<int64_t>(count, 0, size_ - position_), &pool_));
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

  // On the caller's thread, so that Arrow starts none.
  arrow::Future<std::shared_ptr<arrow::Buffer>> ReadAsync(const arrow::io::IOContext& /*context*/, int64_t position,
                                                          int64_t count) override {
    return arrow::Future<std::shared_ptr<arrow::Buffer>>::MakeFinished(ReadAt(position, count));
  }

 private:
  const Input& input_;
  int64_t size_;
  arrow::MemoryPool& pool_;
  std::unique_ptr<ByteStream> stream_ = input_();
  int64_t position_ = 0;
  int64_t rewound_bytes_ = 0;
};

// One pass over the record batches of either format. They must not outlive it.
class IpcPass {
 public:
  IpcPass(const Input& input, int64_t size, std::optional<uint64_t> decoded_bytes_max)
      : decoded_bytes_max_(decoded_bytes_max),
        expanded_(decoded_bytes_max.value_or(kRecordBatchBytesMax)),
        file_(std::make_shared<RewindingFile>(input, size, as_sent_)) {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = &expanded_;
    options.use_threads = false;
    if (StartsWithMagic(input, kArrowFileMagic)) {
      file_reader_ = Checked(arrow::ipc::RecordBatchFileReader::Open(file_, options));
    } else {
      stream_reader_ = Checked(arrow::ipc::RecordBatchStreamReader::Open(file_, options));
    }
    schema_ = file_reader_ ? file_reader_->schema() : stream_reader_->schema();
  }

  const arrow::Schema& schema() const { return *schema_; }
  int64_t held_bytes() const { return as_sent_.bytes_allocated() + expanded_.bytes_allocated(); }

  // Null at the end. It has not been validated.
  std::shared_ptr<arrow::RecordBatch> Next() {
    as_sent_.Renew();
    if (!decoded_bytes_max_) expanded_.Renew();
    if (file_reader_) {
      return next_ < file_reader_->num_record_batches() ? Checked(file_reader_->ReadRecordBatch(next_++)) : nullptr;
    }
    std::shared_ptr<arrow::RecordBatch> rows = Checked(stream_reader_->Next());
    if (!rows && *file_->Tell() < *file_->GetSize()) FailArrowInput("more bytes follow the end of the stream");
    return rows;
  }

 private:
  template <typename Value>
  Value Checked(arrow::Result<Value> result) const {
    if (result.ok()) return std::move(result).ValueUnsafe();
    if (expanded_.has_refused() && decoded_bytes_max_) FailDecodedLimit(*decoded_bytes_max_);
    if (expanded_.has_refused() || as_sent_.has_refused()) {
      throw Error(ErrorKind::kLimitExceeded,
                  fmt::format("a record batch takes more than {} bytes; write smaller ones", kRecordBatchBytesMax));
    }
    if (result.status().IsOutOfMemory()) throw std::bad_alloc();
    FailArrowInput(result.status().message());
  }

  std::optional<uint64_t> decoded_bytes_max_;
  AllowancePool as_sent_{kRecordBatchBytesMax};
  AllowancePool expanded_;
  std::shared_ptr<RewindingFile> file_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_reader_;
  std::shared_ptr<arrow::ipc::RecordBatchStreamReader> stream_reader_;
  std::shared_ptr<arrow::Schema> schema_;
  int next_ = 0;
};

// Validates record batches fully, in a time that follows their size: RecordBatch::ValidateFull would check a shared
// dictionary for each batch, and a long string for each view of it.
class BatchValidator {
 public:
  explicit BatchValidator(std::optional<uint64_t> decoded_bytes_max) : decoded_bytes_max_(decoded_bytes_max) {}

  // No less than the names and labels of the rows so far take, if each row spells out its own.
  double text_bytes_bound() const { return text_bytes_bound_; }

  void Validate(const arrow::RecordBatch& rows) {
    if (!decoded_bytes_max_) budget_ = TextBudget(kRecordBatchBytesMax);
    Require(rows.Validate());
    dictionaries_.resize(rows.num_columns());
    for (int i = 0; i < rows.num_columns(); ++i) {
      const std::shared_ptr<arrow::Array> column = rows.column(i);
      Dictionary& dictionary = dictionaries_[i];
      if (column->type_id() == arrow::Type::DICTIONARY) {
        ValidateCoded(static_cast<const arrow::DictionaryArray&>(*column), dictionary);
      } else {
        text_bytes_bound_ += static_cast<double>(ValidatePlain(*column).all);
      }
      const size_t bytes = rows.column_name(i).size() + dictionary.longest;
      text_bytes_bound_ += static_cast<double>(rows.num_rows()) * static_cast<double>(bytes);
    }
  }

 private:
  struct Dictionary {
    std::shared_ptr<arrow::ArrayData> values;
    size_t longest = 0;
  };
  struct TextBytes {
    size_t all = 0;
    size_t longest = 0;
  };

  static void Require(const arrow::Status& status) {
    if (!status.ok()) FailArrowInput(status.message());
  }

  void ValidateCoded(const arrow::DictionaryArray& column, Dictionary& known) {
    ValidatePlain(*column.indices());
    if (known.values != column.data()->dictionary) {
      known = {column.data()->dictionary, ValidatePlain(*column.dictionary()).longest};
    }
    Require(arrow::internal::CheckIndexBounds(*column.indices()->data(), known.values->length));
  }

  TextBytes ValidatePlain(const arrow::Array& array) {
    // A column of nulls has any length for free.
    budget_.Charge(std::min<uint64_t>(array.length(), uint64_t{1} << 60));
    const arrow::ArrayData& data = *array.data();
    TextBytes bytes;
    const auto measure = [&](auto size_at) {
      for (int64_t i = 0; i < data.length; ++i) {
        const size_t size = array.IsNull(i) ? 0 : size_at(i);
        bytes = {bytes.all + size, std::max(bytes.longest, size)};
      }
    };
    if (arrow::is_binary_view_like(array.type_id())) {
      const auto* const views = data.GetValues<arrow::BinaryViewType::c_type>(1);
      measure([&](int64_t i) { return std::max(views[i].size(), 0); });
      budget_.Charge(bytes.all);
    }
    Require(array.ValidateFull());
    if (arrow::is_binary_like(array.type_id())) {
      measure([ends = data.GetValues<int32_t>(1)](int64_t i) { return ends[i + 1] - ends[i]; });
    } else if (arrow::is_large_binary_like(array.type_id())) {
      measure([ends = data.GetValues<int64_t>(1)](int64_t i) { return ends[i + 1] - ends[i]; });
    }
    return bytes;
  }

  std::optional<uint64_t> decoded_bytes_max_;
  TextBudget budget_{decoded_bytes_max_.value_or(kRecordBatchBytesMax)};
  std::vector<Dictionary> dictionaries_;  // By column: the last that was validated.
  double text_bytes_bound_ = 0;
};

struct NowhereSink : Sink {
  void Write(const Batch& /*batch*/) override {}
};

}  // namespace

bool IsArrowIpc(const Input& input) {
  return StartsWithMagic(input, kArrowStreamMagic) || StartsWithMagic(input, {"ARROW1\0\0", 8});
}

Report DecodeArrow(const Input& input, const EventOptions& options, Sink& sink,
                   std::optional<uint64_t> decoded_bytes_max) {
  const auto size = static_cast<int64_t>(CountBytes(input, UINT64_MAX));
  IpcPass first_pass(input, size, decoded_bytes_max);
  RecordBatchDecoder decoder(first_pass.schema(), options, sink);
  BatchValidator validator(decoded_bytes_max);
  std::vector<std::shared_ptr<arrow::RecordBatch>> kept;
  bool keeps_all = true;
  while (std::shared_ptr<arrow::RecordBatch> rows = first_pass.Next()) {
    validator.Validate(*rows);
    keeps_all &= first_pass.held_bytes() <= kKeptBytesMax && kept.size() * rows->num_columns() <= kKeptColumnsMax;
    keeps_all ? kept.push_back(std::move(rows)) : kept.clear();
  }

  const auto decode_with = [&](RecordBatchDecoder& chosen) {
    for (const auto& rows : kept) chosen.Add(*rows);
    if (keeps_all) return chosen.Finish();
    IpcPass pass(input, size, decoded_bytes_max);
    BatchValidator again(decoded_bytes_max);  // A file may have been changed meanwhile.
    if (!pass.schema().Equals(first_pass.schema())) FailArrowInput("it changed while it was being read");
    while (const std::shared_ptr<arrow::RecordBatch> rows = pass.Next()) {
      again.Validate(*rows);
      chosen.Add(*rows);
    }
    return chosen.Finish();
  };
  // Only a rehearsal tells how often a dictionary's strings are really spelt out.
  if (decoded_bytes_max &&
      validator.text_bytes_bound() > static_cast<double>(*decoded_bytes_max * TextBudget::kTimesDecodedLimit)) {
    NowhereSink nowhere;
    TextBudget budget(*decoded_bytes_max);
    RecordBatchDecoder rehearsal(first_pass.schema(), options, nowhere, &budget);
    decode_with(rehearsal);
  }
  return decode_with(decoder);
}

}  // namespace kiln::ingest

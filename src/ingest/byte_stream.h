#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::ingest {

// Bytes, read front to back. Not thread-safe.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Returns how many bytes it gave, which is less than `buffer` holds only at the end.
  virtual size_t Read(std::span<char> buffer) = 0;
};

// Gives the same bytes from their start at each call, so that a decoder can look at all of them before it stores any.
using Input = std::function<std::unique_ptr<ByteStream>()>;

// Borrows `bytes`.
Input MemoryInput(std::string_view bytes);

// What a file held when it was opened, even if it grows later. Cheap to copy. A failure to read or to copy it throws
// kUnavailable.
class InputFile {
 public:
  // Told how far each read has come.
  using OnRead = std::function<void(uint64_t offset, uint64_t size)>;

  // A pipe, or standard input for "-", is first copied to a nameless file under TMPDIR; `size` is 0 meanwhile. Throws
  // kBadInput if it cannot be opened.
  static InputFile Open(const std::filesystem::path& path, OnRead on_read = nullptr);
  // In a nameless file under TMPDIR.
  static InputFile CopyOf(ByteStream& bytes, OnRead on_read = nullptr);

  uint64_t size() const { return size_; }
  // Empty for a copy.
  std::optional<int64_t> modified_ms() const { return modified_ms_; }
  // Returns how many bytes it gave, which is less than `buffer` holds only at the end.
  size_t ReadAt(uint64_t offset, std::span<char> buffer) const;
  Input input() const;

 private:
  class Descriptor;

  std::shared_ptr<const Descriptor> descriptor_;
  uint64_t begin_ = 0;  // Standard input may have been read in part.
  uint64_t size_ = 0;
  std::optional<int64_t> modified_ms_;
  OnRead on_read_;
};

bool IsGzip(const Input& input);
// Its streams throw kBadInput where the data is damaged or cut short.
Input Gunzipped(Input input);

// `body` itself or, if it is gzip, what that holds, which then lies in `storage`. Throws kBadInput if it is damaged,
// and kLimitExceeded above `decoded_bytes_max`.
std::string_view PlainBody(std::string_view body, uint64_t decoded_bytes_max, std::string& storage);

// The number of bytes, found by reading them. It stops counting soon after `limit`.
uint64_t CountBytes(const Input& input, uint64_t limit);

}  // namespace kiln::ingest

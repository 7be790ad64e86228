#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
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

// What the file holds now, even if it grows later. A pipe, or standard input for "-", is first copied to a nameless
// file under TMPDIR. Throws kBadInput if it cannot be opened, and kUnavailable if it cannot be read.
Input FileInput(const std::filesystem::path& path);

bool IsGzip(const Input& input);
// Its streams throw kBadInput where the data is damaged or cut short.
Input Gunzipped(Input input);

// `body` itself or, if it is gzip, what that holds, which then lies in `storage`. Throws kBadInput if it is damaged,
// and kLimitExceeded above `decoded_bytes_max`.
std::string_view PlainBody(std::string_view body, uint64_t decoded_bytes_max, std::string& storage);

// The number of bytes, found by reading them. It stops counting soon after `limit`.
uint64_t CountBytes(const Input& input, uint64_t limit);

}  // namespace kiln::ingest

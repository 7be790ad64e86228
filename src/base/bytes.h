#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace kiln {

static_assert(std::endian::native == std::endian::little,
              "Kiln's files hold little-endian values as they lie in memory");

template <typename T>
std::string_view AsChars(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <typename T>
void AppendFixed(std::string& out, const T& value) {
  out.append(AsChars(std::span(&value, 1)));
}

inline void AppendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// Zigzag-coded, so that small negative numbers stay short.
inline void AppendSignedVarint(std::string& out, int64_t value) {
  AppendVarint(out, (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63));
}

inline void AppendString(std::string& out, std::string_view text) {
  AppendVarint(out, text.size());
  out.append(text);
}

// Reads what the Append functions wrote. Throws kCorrupt at the end of the bytes, which it borrows.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  size_t size() const { return rest_.size(); }

  std::string_view Bytes(size_t count) {
    if (count > rest_.size()) throw Error(ErrorKind::kCorrupt, "a record ends too early");
    const std::string_view bytes(rest_.data(), count);
    rest_.remove_prefix(count);
    return bytes;
  }

  template <typename T>
  T Fixed() {
    T value;
    std::memcpy(&value, Bytes(sizeof(T)).data(), sizeof(T));
    return value;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = Fixed<uint8_t>();
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw Error(ErrorKind::kCorrupt, "a number is too long");
  }

  int64_t SignedVarint() {
    const uint64_t zigzag = Varint();
    return static_cast<int64_t>((zigzag >> 1) ^ -(zigzag & 1));
  }

  // The number of items that follow, each of at least one byte.
  size_t Count() {
    const uint64_t count = Varint();
    if (count > rest_.size()) throw Error(ErrorKind::kCorrupt, "a list is longer than its record");
    return count;
  }

  std::string_view String() { return Bytes(Varint()); }

 private:
  std::string_view rest_;
};

}  // namespace kiln

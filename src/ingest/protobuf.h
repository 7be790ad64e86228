#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace kiln::ingest {

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// The one-byte tag of a field whose number is below 16.
constexpr char TagOf(uint32_t field, WireType type) {
  return static_cast<char>(field << 3 | static_cast<uint32_t>(type));
}

// Walks the fields of one protobuf message in place. Throws kBadInput where it is malformed.
class ProtobufReader {
 public:
  explicit ProtobufReader(std::string_view message) : at_(message.data()), end_(at_ + message.size()) {}

  // Moves to the next field; false if there is none.
  [[gnu::always_inline]] bool Next() {
    if (at_ == end_) return false;
    tag_ = ReadVarint();
    if (field() == 0) Fail("a field has the number 0");
    switch (type()) {
      case WireType::kVarint:
        number_ = ReadVarint();
        return true;
      case WireType::kFixed64:
        return Advance(8);
      case WireType::kBytes:
        return Advance(ReadVarint());
      case WireType::kFixed32:
        return Advance(4);
    }
    Fail("a field has an unknown wire type");
  }

  uint64_t field() const { return tag_ >> 3; }
  // The fields after this one.
  std::string_view rest() const { return {at_, end_}; }

  // Each throws if the field has another type.
  int64_t Int64() const {
    Expect(WireType::kVarint);
    return static_cast<int64_t>(number_);
  }
  uint64_t Fixed64() const {
    Expect(WireType::kFixed64);
    uint64_t value = 0;
    std::memcpy(&value, at_ - sizeof value, sizeof value);
    return value;
  }
  double Double() const { return std::bit_cast<double>(Fixed64()); }
  std::string_view Bytes() const {
    Expect(WireType::kBytes);
    return {at_ - number_, number_};
  }

  // Each calls `visit(uint64_t)` for the elements of a repeated field that stand here, packed or not.
  template <typename Visit>
  void ForEachVarint(Visit&& visit) const {
    if (type() == WireType::kVarint) return visit(number_);
    for (ProtobufReader packed(Bytes()); packed.at_ != packed.end_;) visit(packed.ReadVarint());
  }
  template <typename Visit>
  void ForEachFixed64(Visit&& visit) const {
    if (type() == WireType::kFixed64) return visit(Fixed64());
    ProtobufReader packed(Bytes());
    packed.tag_ = static_cast<uint64_t>(WireType::kFixed64);
    while (packed.at_ != packed.end_ && packed.Advance(8)) visit(packed.Fixed64());
  }

 private:
  [[noreturn]] static void Fail(const char* fault);

  WireType type() const { return static_cast<WireType>(tag_ & 7); }
  void Expect(WireType expected) const {
    if (type() != expected) Fail("a field has the wrong wire type");
  }

  bool Advance(uint64_t bytes) {
    if (bytes > static_cast<uint64_t>(end_ - at_)) Fail("a field runs past the end of its message");
    at_ += bytes;
    number_ = bytes;
    return true;
  }

  [[gnu::always_inline]] uint64_t ReadVarint() {
    if (at_ != end_ && static_cast<uint8_t>(*at_) < 0x80) return static_cast<uint8_t>(*at_++);
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const auto byte = static_cast<uint8_t>(*at_++);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    Fail("a number is cut short or too long");
  }

  const char* at_;
  const char* end_;
  uint64_t tag_ = 0;
  uint64_t number_ = 0;  // The value of a varint, or the length of another field.
};

}  // namespace kiln::ingest

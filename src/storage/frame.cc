#include "storage/frame.h"

#include <crc32c/crc32c.h>
#include <fmt/format.h>

#include <charconv>

#include "base/bytes.h"

namespace kiln::storage {
namespace {

struct Header {
  char magic[2];
  FrameKind kind;
  uint8_t version;
  uint32_t payload_bytes;
  uint32_t payload_checksum;
  uint32_t checksum;  // Of the frame's offset and the fields above.
};
static_assert(sizeof(Header) == kFrameHeaderBytes);

uint32_t HeaderChecksum(const Header& header, uint64_t offset) {
  return Checksum(AsChars(std::span(&header, 1)).substr(0, offsetof(Header, checksum)),
                  Checksum(AsChars(std::span(&offset, 1))));
}

}  // namespace

uint32_t Checksum(std::string_view bytes, uint32_t so_far) {
  return crc32c::Extend(so_far, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

std::string FrameHeader(FrameKind kind, uint64_t offset, std::string_view payload) {
  KILN_CHECK(payload.size() <= UINT32_MAX);
  Header header = {{'K', 'N'}, kind, kFormatVersion, static_cast<uint32_t>(payload.size()), Checksum(payload)};
  header.checksum = HeaderChecksum(header, offset);
  return std::string(AsChars(std::span(&header, 1)));
}

std::optional<std::string_view> ReadFrame(FrameKind kind, std::string_view file, uint64_t offset) {
  if (offset > file.size() || file.size() - offset < sizeof(Header)) return std::nullopt;
  ByteReader reader(file.substr(offset));
  const auto header = reader.Fixed<Header>();
  if (header.magic[0] != 'K' || header.magic[1] != 'N' || header.kind != kind ||
      header.checksum != HeaderChecksum(header, offset)) {
    return std::nullopt;
  }
  if (header.version > kFormatVersion) {
    throw NewerFormat(fmt::format("it has format version {}, and this Kiln reads up to {}; upgrade Kiln",
                                  header.version, kFormatVersion));
  }
  if (header.payload_bytes > reader.size()) return std::nullopt;
  const std::string_view payload = reader.Bytes(header.payload_bytes);
  return Checksum(payload) == header.payload_checksum ? std::optional(payload) : std::nullopt;
}

std::string Framed(FrameKind kind, std::string_view payload) { return FrameHeader(kind, 0, payload).append(payload); }

std::string_view Unframed(FrameKind kind, std::string_view bytes) {
  const std::optional<std::string_view> payload = ReadFrame(kind, bytes, 0);
  if (!payload) FailDamaged("its checksum is wrong");
  return *payload;
}

void FailDamaged(std::string_view why) { throw Error(ErrorKind::kCorrupt, std::string(why)); }

std::string NumberedName(uint64_t number, std::string_view suffix) { return fmt::format("{:010}{}", number, suffix); }

std::optional<uint64_t> NumberOfName(std::string_view name, std::string_view suffix) {
  uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return name == NumberedName(number, suffix) ? std::optional(number) : std::nullopt;
}

}  // namespace kiln::storage

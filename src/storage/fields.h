#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "model/batch.h"
#include "model/matcher.h"
#include "model/sample.h"
#include "storage/frame.h"

// The parts that several stored formats share; see docs/format/files.md. Reading throws kCorrupt.
namespace kiln::storage {

void AppendList(std::string& out, const StringList& list);
StringList ReadList(ByteReader& reader);

void AppendRange(std::string& out, TimeRange range);
TimeRange ReadRange(ByteReader& reader);

void AppendMatchers(std::string& out, std::span<const Matcher> matchers);
std::vector<Matcher> ReadMatchers(ByteReader& reader);

std::string Compress(std::string_view bytes);
std::string Decompress(std::string_view packed);

// The end of a file whose other parts take `offset` bytes: a compressed frame, and then its offset. The frame holds the
// file's name too, so that a sound file cannot pass for another.
std::string EncodeIndex(FrameKind kind, const std::filesystem::path& path, uint64_t offset, std::string_view plain);
struct StoredIndex {
  uint64_t offset;
  std::string plain;
};
StoredIndex ReadIndex(FrameKind kind, const std::filesystem::path& path, std::string_view file);

}  // namespace kiln::storage

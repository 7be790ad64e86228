#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "model/batch.h"
#include "model/sample.h"
#include "storage/frame.h"

// The parts that several stored formats share; see docs/format/files.md. Reading throws kCorrupt.
namespace kiln::storage {

void AppendList(std::string& out, const StringList& list);
StringList ReadList(ByteReader& reader);

void AppendRange(std::string& out, TimeRange range);
TimeRange ReadRange(ByteReader& reader);

std::string Compress(std::string_view bytes);
std::string Decompress(std::string_view packed);

// The end of a file whose other parts take `offset` bytes: a compressed frame, and then its offset.
std::string EncodeIndex(FrameKind kind, uint64_t offset, std::string_view plain);
struct StoredIndex {
  uint64_t offset;
  std::string plain;
};
StoredIndex ReadIndex(FrameKind kind, std::string_view file);

}  // namespace kiln::storage

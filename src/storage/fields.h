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
// One that a request gave, cut to about the times that a sample can have.
TimeRange ReadRange(ByteReader& reader);
// That of some samples, or of none.
TimeRange ReadSampleTimes(ByteReader& reader);

// A right checksum shows that a file is as it was written, not that Kiln wrote it: a backup may come from anywhere.
// So these check what the rest of the store relies on.

// Returns `base_ms` + `difference_ms`, which must be a time that a sample can have.
int64_t CheckedTime(int64_t base_ms, int64_t difference_ms = 0);
void CheckMetricNames(const StringList& names);
void CheckLabelKeys(const StringList& keys);
StringList ReadLabelKeys(ByteReader& reader);
// The key of a file in the cold store, which cannot lead out of it.
std::string ReadColdKey(ByteReader& reader);
// That of a log segment, block, day list or tombstone, with room to count on.
uint64_t ReadFileNumber(ByteReader& reader);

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

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// The checksummed envelope of everything that Kiln stores; see docs/format/files.md.
namespace kiln::storage {

inline constexpr uint8_t kFormatVersion = 1;

enum class FrameKind : char {
  kManifest = 'M',
  kLog = 'L',
  kBlock = 'B',
  kDayList = 'D',
  kSpool = 'S',
  kLiveWindows = 'W',
  kCharter = 'K',
  kNodeFolder = 'I',
  kAlerts = 'A',
  kClusterRecord = 'R',
  kAnnouncement = 'N',
  kCutMarker = 'C',
  kSharedManifest = 'H',
  kPowerChanges = 'P'
};

// A later release wrote the file.
class NewerFormat : public Error {
 public:
  explicit NewerFormat(const std::string& message) : Error(ErrorKind::kUnavailable, message) {}
};

inline constexpr size_t kFrameHeaderBytes = 16;

uint32_t Checksum(std::string_view bytes, uint32_t so_far = 0);

// The header for `payload`. It is valid only at `offset` in its file, so stored text cannot pass for a frame.
std::string FrameHeader(FrameKind kind, uint64_t offset, std::string_view payload);

// The payload of the frame at `offset`, or nothing if no whole, undamaged one is there.
// Throws NewerFormat.
std::optional<std::string_view> ReadFrame(FrameKind kind, std::string_view file, uint64_t offset);

// For a file or message that is one frame. The second throws kCorrupt where ReadFrame gives nothing.
std::string Framed(FrameKind kind, std::string_view payload);
std::string_view Unframed(FrameKind kind, std::string_view bytes);

[[noreturn]] void FailDamaged(std::string_view why);

// Runs `read`, and puts the file's name in front of what it throws.
template <typename Read>
decltype(auto) InFile(const std::filesystem::path& path, Read&& read) {
  try {
    return read();
  } catch (const NewerFormat& error) {
    throw NewerFormat(path.string() + ": " + error.what());
  } catch (const Error& error) {
    throw Error(error.kind(),
                path.string() + (error.kind() == ErrorKind::kCorrupt ? " is damaged: " : ": ") + error.what());
  }
}

// Files of the log, blocks and day lists are named by a number, padded so that they sort.
std::string NumberedName(uint64_t number, std::string_view suffix);
std::optional<uint64_t> NumberOfName(std::string_view name, std::string_view suffix);

}  // namespace kiln::storage

#include "power/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/bytes.h"
#include "storage/frame.h"
#include "storage/whole_file.h"

namespace kiln::power {

std::filesystem::path ChangeFolder::FileOf(const std::string& uuid) const {
  if (uuid.empty() || !std::ranges::all_of(uuid, [](unsigned char c) { return std::isalnum(c) || c == '-'; })) {
    throw Error(ErrorKind::kUnavailable, "a GPU tells no UUID, under which its settings could be noted");
  }
  return directory_ / (uuid + ".power");
}

Changes ChangeFolder::Read(const std::string& uuid) const {
  const std::filesystem::path path = FileOf(uuid);
  const std::optional<uint64_t> bytes = env_.SizeOf(path);
  if (!bytes) return {};
  const std::string file = env_.Read(path, 0, *bytes);
  return storage::InFile(path, [&] {
    const std::optional<std::string_view> payload = storage::ReadFrame(storage::FrameKind::kPowerChanges, file, 0);
    if (!payload) storage::FailDamaged("its checksum is wrong; check the card's settings, and then remove it");
    Changes changes;
    for (ByteReader reader(*payload); !reader.empty();) {
      const uint64_t knob = reader.Varint();
      if (knob >= kKnobCount) storage::FailDamaged("it names an unknown setting");
      const auto next = [&] { return static_cast<unsigned>(reader.Varint()); };
      changes[knob] = Change{next(), next(), next()};
    }
    return changes;
  });
}

void ChangeFolder::Lock() {
  if (lock_) return;
  env_.CreateDirectory(directory_);
  lock_ = env_.TryLock(directory_ / "lock", /*shared=*/false);
  if (!lock_) {
    throw Error(ErrorKind::kUnavailable,
                fmt::format("another Kiln, such as an agent that follows power advice, holds {}", directory_.string()));
  }
}

void ChangeFolder::Write(const std::string& uuid, const Changes& changes) {
  Lock();
  std::string payload;
  for (unsigned knob = 0; knob < kKnobCount; ++knob) {
    const std::optional<Change>& change = changes[knob];
    if (!change) continue;
    for (const unsigned number : {knob, change->found, change->before, change->after}) AppendVarint(payload, number);
  }
  if (payload.empty()) {
    env_.Remove(FileOf(uuid));
    env_.SyncDirectory(directory_);
  } else {
    storage::ReplaceFile(env_, FileOf(uuid), storage::Framed(storage::FrameKind::kPowerChanges, payload));
  }
}

}  // namespace kiln::power

#include "storage/log.h"

#include <fmt/format.h>

#include "base/log.h"
#include "storage/frame.h"
#include "storage/layout.h"
#include "tuning/stages.h"

namespace kiln::storage {
namespace {

// A frame is synced before the next is begun, so a good frame after a bad one means damage, not a crash.
bool HasFrameAfter(std::string_view file, size_t offset) {
  for (size_t at = file.find("KN", offset + 1); at != std::string_view::npos; at = file.find("KN", at + 1)) {
    if (ReadFrame(FrameKind::kLog, file, at)) return true;
  }
  return false;
}

}  // namespace

Log::Log(Env& env, std::filesystem::path directory) : env_(env), directory_(std::move(directory)) {}

std::filesystem::path Log::PathOf(uint64_t segment) const { return directory_ / NumberedName(segment, kLogSuffix); }

void Log::Replay(uint64_t position, bool repair, const std::function<void(uint64_t, std::string_view)>& visit) {
  // Some ways of copying a folder leave out empty ones.
  for (const std::string& name : env_.Exists(directory_) ? env_.List(directory_) : std::vector<std::string>()) {
    if (const auto segment = NumberOfName(name, kLogSuffix)) segment_bytes_[*segment] = 0;
  }
  next_segment_ = position;
  for (auto& [segment, good_bytes] : segment_bytes_) {
    if (segment < position) continue;
    if (segment != next_segment_++) FailDamaged(fmt::format("{} is missing", PathOf(next_segment_ - 1).string()));
    const bool is_last = segment == segment_bytes_.rbegin()->first;
    const auto file = env_.Map(PathOf(segment));
    const std::string_view bytes = file->bytes();
    InFile(PathOf(segment), [&] {
      while (const auto frame = ReadFrame(FrameKind::kLog, bytes, good_bytes)) {
        visit(segment, *frame);
        good_bytes += kFrameHeaderBytes + frame->size();
      }
      if (good_bytes < bytes.size() && (!is_last || HasFrameAfter(bytes, good_bytes))) {
        FailDamaged(fmt::format("the checksum at byte {} is wrong", good_bytes));
      }
    });
    bytes_ += good_bytes;
    if (!is_last || !repair) continue;
    if (good_bytes < bytes.size()) {
      LogWarning(fmt::format("cutting off an unfinished write of {} bytes at the end of {}", bytes.size() - good_bytes,
                             PathOf(segment).string()));
    }
    // Also syncs what a killed process wrote and never synced, before a later segment makes this one final.
    env_.Truncate(PathOf(segment), good_bytes);
    env_.SyncDirectory(directory_);
  }
}

void Log::RequireAllBefore(uint64_t position) const {
  if (next_segment_ < position) FailDamaged(fmt::format("{} is missing", PathOf(next_segment_).string()));
}

void Log::Append(std::string_view frame) {
  const tuning::StageTimer timer(tuning::Stage::kDisk, kFrameHeaderBytes + frame.size());
  if (open_is_torn_) Cut();
  if (!open_) {
    auto created = env_.Create(PathOf(next_segment_));
    env_.SyncDirectory(directory_);
    open_ = std::move(created);
    segment_bytes_[next_segment_++] = 0;
  }
  uint64_t& size = segment_bytes_[next_segment_ - 1];
  open_is_torn_ = true;
  open_->Append(FrameHeader(FrameKind::kLog, size, frame));
  open_->Append(frame);
  open_->Sync();
  open_is_torn_ = false;
  size += kFrameHeaderBytes + frame.size();
  bytes_ += kFrameHeaderBytes + frame.size();
}

uint64_t Log::Cut() {
  if (open_is_torn_) env_.Truncate(PathOf(next_segment_ - 1), segment_bytes_[next_segment_ - 1]);
  open_is_torn_ = false;
  open_.reset();
  return next_segment_;
}

void Log::DropBefore(uint64_t position) {
  for (; const auto path = OldestBefore(position); ForgetOldest()) env_.Remove(*path);
}

std::optional<std::filesystem::path> Log::OldestBefore(uint64_t position) const {
  if (segment_bytes_.empty() || segment_bytes_.begin()->first >= position) return std::nullopt;
  return PathOf(segment_bytes_.begin()->first);
}

void Log::ForgetOldest() {
  bytes_ -= segment_bytes_.begin()->second;
  segment_bytes_.erase(segment_bytes_.begin());
}

}  // namespace kiln::storage

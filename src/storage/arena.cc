#include "storage/arena.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.h"
#include "base/log.h"

namespace kiln::storage {
namespace {

constexpr size_t kWordsMin = 8 << 10;
constexpr size_t kWordsMax = UINT32_MAX;
constexpr size_t kHugePagesFromBytes = 16 << 20;
// A GPU that stays full is asked this seldom, as writers wait for its answer.
constexpr uint32_t kPauseUpdatesMax = 64;

// Straight from the kernel: untouched pages cost nothing, and all go back when the arena does.
std::shared_ptr<uint64_t> MapWords(size_t count) {
  const size_t bytes = count * sizeof(uint64_t);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  if (bytes >= kHugePagesFromBytes) madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<uint64_t*>(memory), [bytes](uint64_t* words) { munmap(words, bytes); }};
}

}  // namespace

Arena::Arena(gpu::Device* device, size_t expected_words)
    : device_(device), capacity_(std::clamp(expected_words, kWordsMin, kWordsMax)), words_(MapWords(capacity_)) {}

uint32_t Arena::Allocate(size_t count) {
  const size_t at = used_;
  const size_t end = at + count + count % 2;
  if (end > capacity_) {
    if (end > kWordsMax) throw Error(ErrorKind::kUnavailable, "a partition's head is full at 32 GiB");
    const size_t capacity = std::min(2 * end, kWordsMax);
    auto larger = MapWords(capacity);
    std::copy_n(words_.get(), used_, larger.get());
    words_ = std::move(larger);
    capacity_ = capacity;
    mirror_.reset();
  }
  used_ = end;
  return static_cast<uint32_t>(at);
}

uint32_t Arena::Add(std::span<const uint64_t> payload) {
  const uint32_t at = Allocate(payload.size());
  std::ranges::copy(payload, words() + at);
  NoteChange(at, static_cast<uint32_t>(payload.size()));
  return at;
}

void Arena::SetEntries(uint32_t at, std::span<const codec::Chunk> entries) {
  if (entries.empty()) return;
  std::memcpy(words() + at, entries.data(), entries.size_bytes());
  NoteChange(at, static_cast<uint32_t>(entries.size() * codec::kChunkWords));
}

void Arena::UpdateMirror() {
  if (device_ == nullptr) return;
  if (updates_to_skip_ > 0) {
    --updates_to_skip_;
    return;
  }
  try {
    if (!mirror_) {
      mirror_ = device_->Allocate(capacity_);
      changes_.assign(1, {0, static_cast<uint32_t>(used_)});
    }
    if (!changes_.empty()) device_->Patch(words(), changes_, mirror_.get());
    next_pause_updates_ = 0;
  } catch (const Error& error) {
    static RareWarning warning;
    warning.Log(fmt::format("cannot mirror the head on the GPU, so queries run on the CPU: {}", error.what()));
    mirror_.reset();
    if (device_->is_lost()) device_ = nullptr;
    updates_to_skip_ = next_pause_updates_;
    next_pause_updates_ = std::min(2 * next_pause_updates_ + 1, kPauseUpdatesMax);
  }
  changes_.clear();
}

}  // namespace kiln::storage

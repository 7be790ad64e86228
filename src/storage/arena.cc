#include "storage/arena.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace kiln::storage {
namespace {

constexpr size_t kWordsMin = 8 << 10;
constexpr size_t kWordsMax = UINT32_MAX;
constexpr size_t kHugePagesFromBytes = 16 << 20;
// A GPU that stays full is asked this seldom, as writers wait for its answer.
constexpr uint32_t kPauseUpdatesMax = 64;
constexpr size_t kReservedWordsMin = 128 << 20;
constexpr size_t kSuccessorStepWords = 64 << 10;

// Addresses only, straight from the kernel: they cost no memory, and all go back when the arena does. Null on failure.
std::shared_ptr<uint64_t> ReserveWords(size_t count) {
  const size_t bytes = count * sizeof(uint64_t);
  void* const memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  return {static_cast<uint64_t*>(memory), [bytes](uint64_t* words) { munmap(words, bytes); }};
}

void MakeUsable(uint64_t* words, size_t count) {
  const size_t bytes = count * sizeof(uint64_t);
  if (words == nullptr || mprotect(words, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  if (bytes >= kHugePagesFromBytes) madvise(words, bytes, MADV_HUGEPAGE);
}

// Under a limit on the address space, none is taken before it is needed.
bool HasAddressesToSpare() {
  rlimit limit = {};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

}  // namespace

Arena::Arena(gpu::Device* device, size_t expected_words) : device_(device) {
  Grow(std::clamp(expected_words, kWordsMin, kWordsMax));
}

void Arena::Grow(size_t capacity) {
  if (capacity <= reserved_) {
    MakeUsable(words_.get(), capacity);
  } else {
    const size_t reserved = HasAddressesToSpare() ? std::clamp(8 * capacity, kReservedWordsMin, kWordsMax) : capacity;
    std::shared_ptr<uint64_t> larger = ReserveWords(reserved);
    MakeUsable(larger.get(), capacity);
    std::copy_n(words_.get(), used_, larger.get());
    words_ = std::move(larger);
    reserved_ = reserved;
  }
  capacity_ = capacity;
}

uint32_t Arena::Allocate(size_t count) {
  const size_t at = used_;
  const size_t end = at + count + count % 2;
  if (end > capacity_) {
    if (end > kWordsMax) throw Error(ErrorKind::kUnavailable, "a partition's head is full at 32 GiB");
    Grow(std::min(2 * end, end <= reserved_ ? reserved_ : kWordsMax));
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

void Arena::Fill(Mirror& mirror, size_t end) {
  const gpu::WordRange rest = {static_cast<uint32_t>(mirror.filled), static_cast<uint32_t>(end - mirror.filled)};
  if (rest.count > 0) device_->Patch(words(), {&rest, 1}, mirror.words.get());
  mirror.filled = end;
}

// It begins when the mirror is three quarters full, and goes fast enough to end before the mirror does.
void Arena::PrepareSuccessor() {
  const size_t start = mirror_.capacity / 4 * 3;
  if (used_ <= start || !mirror_.may_have_successor) return;
  if (!successor_.words) {
    const size_t capacity = std::min(2 * mirror_.capacity, kWordsMax);
    mirror_.may_have_successor = false;
    if (capacity == mirror_.capacity) return;
    try {
      successor_ = {device_->Allocate(capacity), capacity};
    } catch (const gpu::DeviceError&) {
      if (device_->is_lost()) throw;
      return;  // A GPU that is nearly full may still hold all that this arena will have.
    }
    mirror_.may_have_successor = true;
  }
  Fill(successor_, std::min(std::max(successor_.filled + kSuccessorStepWords, 4 * (used_ - start)), used_));
  if (successor_.filled == used_) mirror_ = std::exchange(successor_, {});
}

void Arena::UpdateMirror() {
  if (device_ == nullptr) return;
  if (updates_to_skip_ > 0) {
    --updates_to_skip_;
    return;
  }
  try {
    if (used_ > successor_.capacity) successor_ = {};
    if (!mirror_.words || used_ > mirror_.capacity) {
      mirror_ = std::exchange(successor_, {});
      if (!mirror_.words) {
        mirror_ = {device_->Allocate(capacity_), capacity_};
        changes_.clear();
      }
      Fill(mirror_, used_);
    }
    for (const Mirror* mirror : {&mirror_, &successor_}) {
      if (mirror->words && !changes_.empty()) device_->Patch(words(), changes_, mirror->words.get());
    }
    PrepareSuccessor();
    next_pause_updates_ = 0;
  } catch (const Error& error) {
    static RareWarning warning;
    warning.Log(fmt::format("cannot mirror the head on the GPU, so queries scan it on the CPU: {}", error.what()));
    mirror_ = successor_ = {};
    if (device_->is_lost()) device_ = nullptr;
    updates_to_skip_ = next_pause_updates_;
    next_pause_updates_ = std::min(2 * next_pause_updates_ + 1, kPauseUpdatesMax);
  }
  changes_.clear();
}

}  // namespace kiln::storage

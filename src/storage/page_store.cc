#include "storage/page_store.h"

#include <array>
#include <bit>

#include "codec/encoder.h"
#include "codec/page.h"
#include "compute/series_walk.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

constexpr uint32_t kDirectoryEntriesMin = 8;

codec::Page& PageAt(Arena& arena, uint32_t at) { return *reinterpret_cast<codec::Page*>(arena.words() + at); }

// First pages end at different lengths. Otherwise a fleet that reports in step would pack all its pages in one round.
uint32_t SamplesToPack(const compute::Run& run) {
  constexpr uint32_t kLengths = codec::Page::kSamples / 2;
  return codec::Page::kSamples - (run.chunks == 0 ? run.page / (codec::kPageWords + 1) % kLengths : 0);
}

}  // namespace

void PageStore::Append(compute::Run& run, OpenPage& open, uint64_t epoch, int64_t time_ms, double value) {
  if (run.page_samples > 0 && WindowOf(PageAt(arena_, run.page).first_ms) != WindowOf(time_ms)) {
    Pack(run, open.epoch != epoch, epoch);
  }
  if (run.page_samples == 0) {
    run.page = TakePage();
    open = {epoch};
    PageAt(arena_, run.page).first_ms = time_ms;
  }
  codec::Page& page = PageAt(arena_, run.page);
  const uint32_t slot = run.page_samples++;
  page.offsets_ms[slot] = static_cast<int32_t>(time_ms - page.first_ms);
  page.values[slot] = value;
  if (run.page_samples == SamplesToPack(run)) Pack(run, open.epoch != epoch, epoch);
}

void PageStore::NoteAppended(const compute::Run& run, OpenPage& open) {
  const uint32_t end = run.page_samples;
  const uint32_t begin = open.noted_samples;
  open.noted_samples = end;
  if (begin >= end) return;
  if (begin == 0) arena_.NoteChange(run.page, 1);
  arena_.NoteChange(run.page + codec::kPageOffsetsAt + begin / 2, (end + 1) / 2 - begin / 2);
  arena_.NoteChange(run.page + codec::kPageValuesAt + begin, end - begin);
}

void PageStore::ReusePagesThrough(uint64_t epoch) {
  for (; !retired_pages_.empty() && retired_pages_.front().epoch <= epoch; retired_pages_.pop_front()) {
    free_pages_.push_back(retired_pages_.front().page);
  }
}

uint32_t PageStore::TakePage() {
  if (free_pages_.empty()) return arena_.Allocate(codec::kPageWords);
  const uint32_t page = free_pages_.back();
  free_pages_.pop_back();
  return page;
}

void PageStore::Pack(compute::Run& run, bool page_was_published, uint64_t epoch) {
  const codec::Page& page = PageAt(arena_, run.page);
  std::array<int64_t, codec::Page::kSamples> times_ms;
  for (uint32_t i = 0; i < run.page_samples; ++i) times_ms[i] = page.first_ms + page.offsets_ms[i];
  payload_.clear();
  codec::Chunk chunk =
      codec::EncodeChunk({times_ms.data(), run.page_samples}, {page.values, run.page_samples}, payload_);
  chunk.payload = arena_.Add(payload_);

  // A directory has room for a power of two of entries. A full one is copied, since snapshots may be reading it.
  if (run.chunks == 0 || (run.chunks >= kDirectoryEntriesMin && std::has_single_bit(run.chunks))) {
    const uint32_t larger =
        arena_.Allocate(size_t{std::max(2 * run.chunks, kDirectoryEntriesMin)} * codec::kChunkWords);
    arena_.SetEntries(larger, {compute::DirectoryAt(arena_.words(), run.directory), run.chunks});
    run.directory = larger;
  }
  arena_.SetEntries(run.directory + run.chunks++ * codec::kChunkWords, {&chunk, 1});
  run.page_samples = 0;
  if (page_was_published) {
    retired_pages_.push_back({run.page, epoch});
  } else {
    free_pages_.push_back(run.page);
  }
}

}  // namespace kiln::storage

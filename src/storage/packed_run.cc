#include "storage/packed_run.h"

#include <algorithm>
#include <cstring>

#include "codec/decoder.h"
#include "codec/encoder.h"
#include "compute/series_walk.h"

namespace kiln::storage {

compute::Run AppendRun(std::span<const int64_t> times_ms, std::span<const double> values, uint32_t words_before,
                       std::vector<uint64_t>& words) {
  const auto count_from = [&](size_t begin) -> size_t {
    const auto most = times_ms.subspan(begin, std::min<size_t>(codec::kChunkSamplesMax, times_ms.size() - begin));
    const int64_t end_ms = most.front() + codec::kChunkSpanMsMax;
    return most.back() < end_ms ? most.size() : std::ranges::lower_bound(most, end_ms) - most.begin();
  };
  size_t chunks = 0;
  for (size_t begin = 0; begin < values.size(); begin += count_from(begin)) ++chunks;
  const size_t directory = words.size();
  words.resize(directory + chunks * codec::kChunkWords);
  for (size_t i = 0, begin = 0, count = 0; i < chunks; ++i, begin += count) {
    count = count_from(begin);
    codec::Chunk chunk = codec::EncodeChunk(times_ms.subspan(begin, count), values.subspan(begin, count), words);
    chunk.payload += words_before;
    std::memcpy(&words[directory + i * codec::kChunkWords], &chunk, sizeof chunk);
  }
  words.resize(words.size() + words.size() % 2);
  return {static_cast<uint32_t>(words_before + directory), static_cast<uint32_t>(chunks)};
}

PackedRun::PackedRun(std::span<const int64_t> times_ms, std::span<const double> values)
    : times_{times_ms.front(), times_ms.back()} {
  thread_local std::vector<uint64_t> scratch;
  scratch.clear();
  run_ = AppendRun(times_ms, values, 0, scratch);
  words_ = scratch;
}

compute::RunLookup PackedRun::LookupFor(uint32_t series) const {
  static constexpr uint64_t kOnlyTheFirst = 1;
  return {&kOnlyTheFirst, &run_, series, 1};
}

void PackedRun::Unpack(TimeRange range, Samples& samples) const {
  compute::ForEachChunkOfRun(words(), run_, range, [&](const codec::Chunk& chunk, const uint64_t* in) {
    codec::DecodeChunk(chunk, in, range, samples);
  });
}

}  // namespace kiln::storage

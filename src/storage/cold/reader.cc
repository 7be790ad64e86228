#include "storage/cold/reader.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>

#include "storage/frame.h"
#include "storage/sample_merge.h"

namespace kiln::storage {
namespace {

bool Ascend(std::span<const int64_t> times_ms) {
  return std::ranges::adjacent_find(times_ms, std::greater_equal()) == times_ms.end();
}

}  // namespace

struct ColdReader::PackedGroup {
  PackedRuns runs;

  uint64_t bytes() const {
    constexpr uint64_t kOwnershipBytes = 64;
    uint64_t total = 0;
    for (const auto& run : runs) total += run->bytes() + kOwnershipBytes;
    return total;
  }
};

std::shared_ptr<const DayContents> ColdReader::Contents(const ColdDay& day) {
  return cache().Get<DayContents>(fmt::format("contents {}", day.number),
                                  [&] { return DayListReader(env_, layout_.DayListPath(day.number)).Contents(); });
}

std::shared_ptr<const MetricDay> ColdReader::Read(const ColdDay& day, const DayContents::Metric& metric) {
  return cache().Get<MetricDay>(fmt::format("metric {} {}", day.number, metric.offset),
                                [&] { return DayListReader(env_, layout_.DayListPath(day.number)).Read(metric); });
}

std::shared_ptr<const ColdReader::PackedGroup> ColdReader::Fetch(const ColdGroup& group) {
  return cache().Get<PackedGroup>(fmt::format("group {} {}", group.key, group.place.offset), [&] {
    const std::string bytes = objects_.Read(group.key, group.place.offset, group.place.bytes());
    read_bytes_ += bytes.size();
    return memory_->decoders.With([&](columnar::RowGroupDecoder& decoder) {
      const Samples& samples = DecodeGroup(objects_, group, bytes, decoder);
      PackedGroup packed;
      size_t first = 0;
      for (const ColdRun& run : group.runs) {
        packed.runs.push_back(std::make_shared<const PackedRun>(std::span(samples.times_ms).subspan(first, run.rows),
                                                                std::span(samples.values).subspan(first, run.rows)));
        first += run.rows;
      }
      return packed;
    });
  });
}

std::shared_ptr<const PackedRun> ColdReader::Fetch(const RunRef& ref) { return Fetch(*ref.group)->runs[ref.slot]; }

PackedRuns ColdReader::Fetch(std::span<const RunRef* const> refs, ThreadPool& pool, const Interrupt& interrupt) {
  absl::flat_hash_map<const ColdGroup*, size_t> request_of;
  std::vector<std::vector<size_t>> requests;
  for (size_t i = 0; i < refs.size(); ++i) {
    const auto [request, is_new] = request_of.try_emplace(refs[i]->group.get(), requests.size());
    if (is_new) requests.emplace_back();
    requests[request->second].push_back(i);
  }
  PackedRuns runs(refs.size());
  pool.ParallelFor(requests.size(), [&](size_t request) {
    interrupt.Check();
    const auto group = Fetch(*refs[requests[request].front()]->group);
    for (const size_t i : requests[request]) runs[i] = group->runs[refs[i]->slot];
  });
  return runs;
}

const Samples& DecodeGroup(const objects::ObjectStore& objects, const ColdGroup& group, std::string_view bytes,
                           columnar::RowGroupDecoder& decoder) {
  return InFile(objects.NameOf(group.key), [&]() -> const Samples& {
    const Samples& samples = decoder.Decode(group.place, bytes);
    size_t first = 0;
    for (const ColdRun& run : group.runs) {
      const size_t end = first + run.rows;
      if (end > samples.size() || samples.times_ms[first] != run.times.min_ms ||
          samples.times_ms[end - 1] != run.times.max_ms ||
          !Ascend(std::span(samples.times_ms).subspan(first, run.rows))) {
        FailDamaged("a row group is not the one that its day lists");
      }
      first = end;
    }
    return samples;
  });
}

void MergeRun(const RunRef& ref, const PackedRun& packed, TimeRange range, Samples& samples) {
  if (!ref.deleted && (samples.empty() || samples.times_ms.back() < ref.times().min_ms)) {
    return packed.Unpack(range, samples);
  }
  Samples part;
  packed.Unpack(range, part);
  if (ref.deleted) {
    for (const TimeRange gone : *ref.deleted) EraseRange(part, gone);
  }
  MergeInto(samples, part);
}

}  // namespace kiln::storage

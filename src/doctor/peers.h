#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "doctor/episode.h"

// Holding a GPU against the others of its group.
namespace kiln::doctor {

// The median of a value over a group's members, for each bin. Of two it is the larger.
class PeerMedians {
 public:
  // `value_of(gpu, bin)` may be unknown. A bin with fewer than `members_min` values has no median.
  template <typename ValueOf>
  PeerMedians(const History& history, const PeerGroup& group, size_t members_min, ValueOf&& value_of) {
    span_ = group.members.front().span;
    for (const Stint& member : group.members) span_ = span_.Joined(member.span);
    // A job's name may come back for days, so room is made only for the bins that each member has.
    std::vector<size_t> ends(span_.size() + 1);
    for (const Stint& member : group.members) {
      for (uint32_t bin = member.span.begin; bin < member.span.end; ++bin) ++ends[bin - span_.begin + 1];
    }
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    const std::vector<size_t> begins = ends;
    std::vector<float> values(ends.back());
    for (const Stint& member : group.members) {
      for (uint32_t bin = member.span.begin; bin < member.span.end; ++bin) {
        const float value = value_of(history.gpus[member.gpu], bin);
        if (IsKnown(value)) values[ends[bin - span_.begin]++] = value;
      }
    }
    medians_.assign(span_.size(), kUnknown);
    for (size_t i = 0; i < medians_.size(); ++i) {
      if (ends[i] - begins[i] < members_min) continue;
      float* const median = values.data() + (begins[i] + ends[i]) / 2;
      std::nth_element(values.data() + begins[i], median, values.data() + ends[i]);
      medians_[i] = *median;
    }
  }

  float operator[](uint32_t bin) const { return span_.Has(bin) ? medians_[bin - span_.begin] : kUnknown; }
  double Mean(Span span) const;

 private:
  Span span_;
  std::vector<float> medians_;
};

// Unknown while it does little, when a card lowers its clock by itself.
inline float ClockAtWork(const Gpu& gpu, uint32_t bin) {
  return gpu.Busy(bin) < 0.3F ? kUnknown : gpu[Measure::kClock][bin];
}

// The median of the other members' means. Unknown if none has one.
double MeanOfPeers(const History& history, const PeerGroup& group, Stint beside, Measure measure);

// Heavy work at the default power cap lowers the clock, and is healthy. So a lower clock than that of neighbours who do
// lighter work says nothing.
bool WorksHarderThanPeers(const History& history, const PeerGroup& group, Stint stint);

// The power limit that the GPU should have: the highest that it, its like on the host or its maker give.
double UsualPowerLimit(const History& history, const PeerGroup& group, const Gpu& gpu);

}  // namespace kiln::doctor

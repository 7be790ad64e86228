#pragma once

#include <cstdint>

// The field numbers of remote write 1.0's messages.
namespace kiln::ingest::prompb {

inline constexpr uint32_t kRequestSeries = 1;
inline constexpr uint32_t kRequestSeriesOfVersion2 = 5;

inline constexpr uint32_t kSeriesLabel = 1;
inline constexpr uint32_t kSeriesSample = 2;
inline constexpr uint32_t kSeriesHistogram = 4;

inline constexpr uint32_t kLabelName = 1;
inline constexpr uint32_t kLabelValue = 2;

inline constexpr uint32_t kSampleValue = 1;
inline constexpr uint32_t kSampleTime = 2;

}  // namespace kiln::ingest::prompb

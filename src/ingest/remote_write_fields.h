#pragma once

#include <cstdint>

// The field numbers of remote write's messages. Those of 2.0 are marked where they differ.
namespace kiln::ingest::prompb {

inline constexpr uint32_t kRequestSeries = 1;
inline constexpr uint32_t kRequestMetadata = 3;
inline constexpr uint32_t kRequestSymbolOfVersion2 = 4;
inline constexpr uint32_t kRequestSeriesOfVersion2 = 5;

inline constexpr uint32_t kSeriesLabel = 1;
inline constexpr uint32_t kSeriesSample = 2;
inline constexpr uint32_t kSeriesExemplar = 3;
inline constexpr uint32_t kSeriesHistogram = 4;
inline constexpr uint32_t kSeriesHistogramOfVersion2 = 3;
inline constexpr uint32_t kSeriesExemplarOfVersion2 = 4;
inline constexpr uint32_t kSeriesMetadataOfVersion2 = 5;

inline constexpr uint32_t kLabelName = 1;
inline constexpr uint32_t kLabelValue = 2;

inline constexpr uint32_t kSampleValue = 1;
inline constexpr uint32_t kSampleTime = 2;

inline constexpr uint32_t kMetadataType = 1;
inline constexpr uint32_t kMetadataFamily = 2;
inline constexpr uint32_t kMetadataHelp = 4;
inline constexpr uint32_t kMetadataUnit = 5;
inline constexpr uint32_t kMetadataHelpOfVersion2 = 3;
inline constexpr uint32_t kMetadataUnitOfVersion2 = 4;

}  // namespace kiln::ingest::prompb

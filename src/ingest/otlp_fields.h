#pragma once

#include <cstdint>

// The field numbers of OTLP's messages for metrics, as far as Kiln reads them.
namespace kiln::ingest::otlp {

inline constexpr uint32_t kRequestResourceMetrics = 1;
inline constexpr uint32_t kResourceMetricsResource = 1;
inline constexpr uint32_t kResourceMetricsScopeMetrics = 2;
inline constexpr uint32_t kResourceAttribute = 1;
inline constexpr uint32_t kScopeMetricsMetric = 2;

inline constexpr uint32_t kMetricName = 1;
inline constexpr uint32_t kMetricDescription = 2;
inline constexpr uint32_t kMetricUnit = 3;
inline constexpr uint32_t kMetricGauge = 5;
inline constexpr uint32_t kMetricSum = 7;
inline constexpr uint32_t kMetricHistogram = 9;
inline constexpr uint32_t kMetricExponentialHistogram = 10;
inline constexpr uint32_t kMetricSummary = 11;

// Of those five kinds of data.
inline constexpr uint32_t kDataPoint = 1;
inline constexpr uint32_t kDataTemporality = 2;
inline constexpr uint32_t kDataIsMonotonic = 3;

inline constexpr int64_t kTemporalityDelta = 1;
inline constexpr int64_t kTemporalityCumulative = 2;

// Of number and summary points, and of histogram points unless they have their own below.
inline constexpr uint32_t kPointTime = 3;
inline constexpr uint32_t kPointAttribute = 7;
inline constexpr uint32_t kPointFlags = 8;
inline constexpr int64_t kFlagNoRecordedValue = 1;

inline constexpr uint32_t kNumberAsDouble = 4;
inline constexpr uint32_t kNumberExemplar = 5;
inline constexpr uint32_t kNumberAsInt = 6;

inline constexpr uint32_t kDistributionCount = 4;
inline constexpr uint32_t kDistributionSum = 5;

inline constexpr uint32_t kHistogramBucketCounts = 6;
inline constexpr uint32_t kHistogramBounds = 7;
inline constexpr uint32_t kHistogramExemplar = 8;
inline constexpr uint32_t kHistogramAttribute = 9;
inline constexpr uint32_t kHistogramFlags = 10;

inline constexpr uint32_t kSummaryQuantile = 6;
inline constexpr uint32_t kQuantileRank = 1;
inline constexpr uint32_t kQuantileValue = 2;

inline constexpr uint32_t kAttributeKey = 1;
inline constexpr uint32_t kAttributeValue = 2;

inline constexpr uint32_t kValueString = 1;
inline constexpr uint32_t kValueBool = 2;
inline constexpr uint32_t kValueInt = 3;
inline constexpr uint32_t kValueDouble = 4;
inline constexpr uint32_t kValueArray = 5;
inline constexpr uint32_t kValueMap = 6;
inline constexpr uint32_t kValueBytes = 7;
inline constexpr uint32_t kListElement = 1;  // Of an array or a map.

inline constexpr uint32_t kResponsePartialSuccess = 1;
inline constexpr uint32_t kPartialSuccessRejected = 1;
inline constexpr uint32_t kPartialSuccessMessage = 2;
inline constexpr uint32_t kStatusCode = 1;
inline constexpr uint32_t kStatusMessage = 2;

}  // namespace kiln::ingest::otlp

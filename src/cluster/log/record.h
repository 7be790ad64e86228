#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compute/source.h"
#include "model/batch.h"
#include "model/delivery.h"
#include "storage/own_series.h"

// The entries of a cluster's log; see docs/format/cluster-log.md.
namespace kiln::cluster {

// Before compression, which bounds what decoding takes.
inline constexpr size_t kRecordBytesMax = 16 << 20;

// For Database::WriteOwn if `own` lists anything, and then it has no deliveries. Else for Database::Deliver.
struct SamplesRecord {
  Batch batch;
  Deliveries deliveries;
  storage::OwnSeries own;
};

struct DeletionRecord {
  std::vector<compute::Selection> selections;
};

struct FlushRecord {};

using Record = std::variant<SamplesRecord, DeletionRecord, FlushRecord>;

// Throws kLimitExceeded above kRecordBytesMax.
std::string EncodeRecord(const Record& record);

// A store without limits takes whatever this returns. Throws kCorrupt; or storage::NewerFormat, which is kUnavailable.
Record DecodeRecord(std::string_view bytes);

}  // namespace kiln::cluster

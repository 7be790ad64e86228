#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "model/batch.h"
#include "model/delivery.h"
#include "storage/own_series.h"

namespace kiln::cluster {

// The most bytes that a series' name and label key may have together, for CutIntoRecords to take it. Throws
// kLimitExceeded if the other arguments leave next to no room.
size_t SeriesBytesMax(const Deliveries& deliveries, const storage::OwnSeries& own, size_t record_bytes_max);

// By partition: encoded records, each of at most `record_bytes_max`, which are to be applied in order.
//
// Live windows count a delivered message all or not at all, so a partition's share of one is kept in one record. A
// share too long for that is cut into pieces, each in a stream of its own. The pieces depend on nothing but the
// message, so they are the same when it comes again in another batch.
std::vector<std::vector<std::string>> CutIntoRecords(const Batch& batch, const Deliveries& deliveries,
                                                     const storage::OwnSeries& own, uint32_t partitions,
                                                     size_t record_bytes_max);

}  // namespace kiln::cluster

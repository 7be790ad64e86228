#pragma once

#include "storage/status.h"

namespace kiln::cluster {

// Adds the status of one store to that of others. `cold_cache_bytes` is right only for the stores of one node.
void AddStoreStatus(const storage::Status& part, storage::Status& sum);

}  // namespace kiln::cluster

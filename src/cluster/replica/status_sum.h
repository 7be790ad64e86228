#pragma once

#include "storage/status.h"

namespace kiln::cluster {

// Adds the status of one of a node's stores to that of the others.
void AddStoreStatus(const storage::Status& part, storage::Status& sum);

}  // namespace kiln::cluster

#pragma once

#include <memory>
#include <span>

#include "compute/source.h"
#include "storage/selected_series.h"

namespace kiln::storage {

// As compute::Source's Open.
std::unique_ptr<compute::Snapshot> OpenSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                                                const compute::QueryLimits& limits);

}  // namespace kiln::storage

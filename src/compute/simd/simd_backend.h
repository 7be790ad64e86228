#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/thread_pool.h"
#include "compute/shard_backend.h"

namespace kiln::compute {

// A back end for one query, on the cores of `pool`, which it borrows.
std::unique_ptr<ShardBackend> NewSimdBackend(ThreadPool& pool, const QueryLimits& limits);

// The instructions that it uses on this CPU, such as "AVX2".
std::string_view SimdInstructionSet();

}  // namespace kiln::compute

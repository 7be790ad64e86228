#include "storage/commons.h"

#include <algorithm>

#include "storage/cold/reader.h"

namespace kiln::storage {

Commons::Commons(const Options& options)
    : pool_(options.threads), cold_memory_(std::make_shared<ColdMemory>(RamShares(options).queries)) {}

ThreadPool& Commons::remote_pool() {
  // Most of a request's time goes to waiting for the answer.
  constexpr size_t kRemoteRequests = 32;
  std::call_once(remote_pool_started_, [&] { remote_pool_.emplace(std::max(kRemoteRequests, pool_.threads())); });
  return *remote_pool_;
}

uint64_t ShareOf(const Options& options, uint64_t bytes) {
  return options.is_replica() ? bytes / std::max<uint32_t>(options.commons->sharers(), 1) : bytes;
}

}  // namespace kiln::storage

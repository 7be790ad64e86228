#include "gpu/nccl/ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>

#include "base/error.h"

namespace kiln::gpu {

NcclRanks::NcclRanks(std::vector<NcclRank> ranks) : ranks_(std::move(ranks)), communicators_(ranks_.size()) {
  constexpr size_t kSlotAlignment = 256;
  for (uint32_t rank = 0; rank < size(); ++rank) {
    if (port(rank) == nullptr) continue;
    local_.push_back(rank);
    const Nccl* const library = ranks_[rank].library.get();
    if (std::ranges::count(libraries_, library) == 0) libraries_.push_back(library);
    const size_t slot_bytes = port(rank)->buffer().size() / size() / kSlotAlignment * kSlotAlignment;
    KILN_CHECK(slot_bytes_ == 0 || slot_bytes_ == slot_bytes);
    slot_bytes_ = slot_bytes;
  }
  KILN_CHECK(slot_bytes_ > 0);
}

// Side by side, since aborting one rank may wait for the kernel of another.
NcclRanks::~NcclRanks() {
  std::vector<std::jthread> aborts;
  for (const uint32_t rank : local_) {
    if (communicators_[rank] == nullptr) continue;
    aborts.emplace_back([this, rank] {
      try {
        port(rank)->Use();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is logged, and other ranks may wait for this one.
      }
      ranks_[rank].library->abort(communicators_[rank]);
    });
  }
}

// A group that was started is ended whatever happens, or this thread's later calls would fall into it.
template <typename Calls>
void NcclRanks::InGroup(Calls&& calls) {
  std::exception_ptr first_error;
  const auto attempt = [&](auto&& work) {
    try {
      work();
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  };
  size_t started = 0;
  attempt([&] {
    for (; started < libraries_.size(); ++started) {
      libraries_[started]->Check(libraries_[started]->group_start(), "ncclGroupStart");
    }
    calls();
  });
  for (const Nccl* library : std::span(libraries_).first(started)) {
    attempt([&] { library->Check(library->group_end(), "ncclGroupEnd"); });
  }
  if (first_error) std::rethrow_exception(first_error);
}

void NcclRanks::Join(std::optional<Nccl::UniqueId> id, Deadline deadline) {
  if (!id) {
    port(local_.front())->Use();
    libraries_.front()->Check(libraries_.front()->get_unique_id(&id.emplace()), "ncclGetUniqueId");
  }
  InGroup([&] {
    for (const uint32_t rank : local_) {
      const Nccl& nccl = *ranks_[rank].library;
      Nccl::Config config;
      port(rank)->Use();
      nccl.Check(nccl.init_rank(&communicators_[rank], static_cast<int>(size()), *id, static_cast<int>(rank), &config),
                 "ncclCommInitRankConfig");
    }
  });
  Await(local_, "starting", deadline);
}

void NcclRanks::Exchange(uint32_t root, std::span<const Message> messages, Deadline deadline) {
  std::vector<uint32_t> busy;
  if (port(root) != nullptr) busy.push_back(root);
  InGroup([&] {
    for (const auto [sender, bytes] : messages) {
      if (port(sender) != nullptr) {
        const Nccl& nccl = *ranks_[sender].library;
        busy.push_back(sender);
        nccl.Check(nccl.send(Slot(sender, sender), bytes, Nccl::kUint8, static_cast<int>(root), communicators_[sender],
                             port(sender)->Use()),
                   "ncclSend");
      }
      if (port(root) != nullptr) {
        const Nccl& nccl = *ranks_[root].library;
        nccl.Check(nccl.receive(Slot(root, sender), bytes, Nccl::kUint8, static_cast<int>(sender), communicators_[root],
                                port(root)->Use()),
                   "ncclRecv");
      }
    }
  });
  Await(busy, "gathering", deadline);
}

// An idle stream means nothing while the communicator is in progress: its kernel may not have been launched yet.
bool NcclRanks::IsSettled(uint32_t rank, std::string_view work) const {
  const Nccl& nccl = *ranks_[rank].library;
  Nccl::Result state = Nccl::kSuccess;
  nccl.Check(nccl.get_async_error(communicators_[rank], &state), "ncclCommGetAsyncError");
  if (state == Nccl::kSuccess) return port(rank)->IsIdle();
  if (state != Nccl::kInProgress) nccl.Check(state, fmt::format("{} on rank {}", work, rank));
  return false;
}

void NcclRanks::Await(std::span<const uint32_t> ranks, std::string_view work, Deadline deadline) const {
  using std::chrono::steady_clock, std::chrono::microseconds;
  const auto spin_until = steady_clock::now() + microseconds(500);
  std::vector<uint32_t> unsettled(ranks.begin(), ranks.end());
  while (true) {
    // Read first, so that a process that was stopped meanwhile has another look before it gives up.
    const auto now = steady_clock::now();
    std::erase_if(unsettled, [&](uint32_t rank) { return IsSettled(rank, work); });
    if (unsettled.empty()) return;
    if (now > deadline) {
      throw Error(ErrorKind::kUnavailable, fmt::format("NCCL timed out in {} on rank {}", work, unsettled.front()));
    }
    now < spin_until ? std::this_thread::yield() : std::this_thread::sleep_for(microseconds(100));
  }
}

}  // namespace kiln::gpu

#include "gpu/nccl/group.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <future>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "gpu/trace.h"

namespace kiln::gpu {

struct NcclGroup::Desk {
  void Serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return is_dismissed || task.valid(); });
      if (is_dismissed) break;
      std::packaged_task<void()> taken = std::move(task);
      lock.unlock();
      taken();
      lock.lock();
    }
    lock.unlock();
    ranks.reset();
    closed.set_value();
  }

  std::optional<NcclRanks> ranks;  // Until the thread is dismissed.
  std::mutex mutex;
  std::condition_variable changed;
  std::packaged_task<void()> task;
  bool is_dismissed = false;
  std::promise<void> closed;
};

NcclGroup::NcclGroup(std::vector<NcclRank> ranks, const NcclOptions& options)
    : timeout_(options.timeout), desk_(std::make_shared<Desk>()) {
  desk_->ranks.emplace(std::move(ranks));
  thread_ = std::thread([desk = desk_] { desk->Serve(); });
  try {
    Run(options.start_timeout, [id = options.id](NcclRanks& all, auto deadline) { all.Join(id, deadline); });
    TryOut(options.start_timeout);
  } catch (...) {
    Stop();
    throw;
  }
}

NcclGroup::~NcclGroup() { Stop(); }

bool NcclGroup::Gather(uint32_t root, std::span<const Piece> pieces) {
  constexpr std::chrono::milliseconds kPatience(50);
  const Trace trace("gather with NCCL");
  const std::unique_lock turn(turn_, kPatience);
  if (!turn || !is_up_) return false;
  try {
    Move(root, pieces, timeout_);
    return desk_->ranks->port(root) != nullptr;
  } catch (const Error& error) {
    LogError(fmt::format("shards are merged on the host until Kiln is restarted: {}", error.what()));
    is_up_ = false;
    Dismiss();
    return false;
  }
}

void NcclGroup::Run(std::chrono::milliseconds timeout, std::function<void(NcclRanks&, NcclRanks::Deadline)> work) {
  const NcclRanks::Deadline deadline = std::chrono::steady_clock::now() + timeout;
  std::packaged_task<void()> task(
      [&ranks = *desk_->ranks, deadline, work = std::move(work)] { work(ranks, deadline); });
  std::future<void> done = task.get_future();
  {
    const std::lock_guard lock(desk_->mutex);
    desk_->task = std::move(task);
  }
  desk_->changed.notify_one();
  if (done.wait_until(deadline + timeout) != std::future_status::ready) {
    throw Error(ErrorKind::kUnavailable, "a call of NCCL does not return");
  }
  done.get();
}

// Only the caller's thread touches the pieces, so nothing does once it has given up.
void NcclGroup::Move(uint32_t root, std::span<const Piece> pieces, std::chrono::milliseconds timeout) {
  const NcclRanks& ranks = *desk_->ranks;
  for (size_t done = 0;; done += ranks.slot_bytes()) {
    std::vector<NcclRanks::Message> messages;
    std::vector<std::byte*> destinations;
    for (const auto& [rank, from, to, bytes] : pieces) {
      if (bytes <= done) continue;
      messages.push_back({rank, std::min(bytes - done, ranks.slot_bytes())});
      destinations.push_back(static_cast<std::byte*>(to) + done);
      if (ranks.port(rank) == nullptr) continue;
      ranks.port(rank)->Copy(ranks.Slot(rank, rank), static_cast<const std::byte*>(from) + done, messages.back().bytes);
    }
    if (messages.empty()) return;
    Run(timeout, [root, messages](NcclRanks& all, auto deadline) { all.Exchange(root, messages, deadline); });
    for (size_t i = 0; ranks.port(root) != nullptr && i < messages.size(); ++i) {
      ranks.port(root)->Copy(destinations[i], ranks.Slot(root, messages[i].sender), messages[i].bytes);
    }
  }
}

// This also connects the ranks to the first, which takes longer than a query should.
void NcclGroup::TryOut(std::chrono::milliseconds timeout) {
  constexpr size_t kWordsEach = 1024;
  const uint32_t senders = desk_->ranks->size() - 1;
  std::vector<uint64_t> sent(senders * kWordsEach);
  std::iota(sent.begin(), sent.end(), 0x0123'4567'89ab'cdef);
  std::vector<uint64_t> received(sent.size());
  std::vector<Piece> pieces(senders);
  for (uint32_t i = 0; i < senders; ++i) {
    pieces[i] = {i + 1, &sent[i * kWordsEach], &received[i * kWordsEach], kWordsEach * sizeof(uint64_t)};
  }
  Move(0, pieces, timeout);
  if (desk_->ranks->port(0) != nullptr && received != sent) {
    throw Error(ErrorKind::kUnavailable, "NCCL delivered other bytes than were sent");
  }
}

void NcclGroup::Dismiss() {
  const std::lock_guard lock(desk_->mutex);
  desk_->is_dismissed = true;
  desk_->changed.notify_one();
}

void NcclGroup::Stop() {
  Dismiss();
  if (desk_->closed.get_future().wait_for(timeout_) == std::future_status::ready) return thread_.join();
  LogWarning("NCCL does not stop, and is left behind");
  thread_.detach();
}

}  // namespace kiln::gpu

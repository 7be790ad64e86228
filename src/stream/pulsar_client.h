#pragma once

#include <pulsar/Client.h>

#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "stream/pulsar.h"

namespace kiln::stream {

// Throws as OpenPulsar does.
pulsar::Client MakePulsarClient(const PulsarOptions& options, const std::shared_ptr<Shared>& shared);

std::unique_ptr<DeadLetters> OpenPulsarDeadLetters(const pulsar::Client& client, std::string topic,
                                                   std::shared_ptr<Shared> shared);

// Carries the client's answers from its threads to the one that asked. Those that come after its end are dropped.
class Mailbox {
 public:
  // `wakeup` is notified of each answer.
  explicit Mailbox(std::shared_ptr<Wakeup> wakeup) : wakeup_(std::move(wakeup)) {}

  // A callback for the client, which makes the next Serve call `handle` with the same arguments.
  template <typename Handle>
  auto To(Handle handle) const {
    return [answers = std::weak_ptr(answers_), wakeup = wakeup_, handle](const auto&... arguments) {
      if (const std::shared_ptr<Answers> alive = answers.lock()) {
        const std::lock_guard lock(alive->mutex);
        alive->calls.emplace_back([handle, arguments...] { handle(arguments...); });
      }
      wakeup->Notify();
    };
  }

  void Serve() {
    std::unique_lock lock(answers_->mutex);
    const std::vector<std::function<void()>> calls = std::exchange(answers_->calls, {});
    lock.unlock();
    for (const std::function<void()>& call : calls) call();
  }

 private:
  struct Answers {
    std::mutex mutex;
    std::vector<std::function<void()>> calls;
  };

  const std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
  const std::shared_ptr<Wakeup> wakeup_;
};

}  // namespace kiln::stream

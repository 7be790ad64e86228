#include "stream/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "model/partial_write.h"

namespace kiln::stream {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstRetryDelay{20};
constexpr milliseconds kRetryDelayMax{1000};
constexpr milliseconds kDeadLetterCheckInterval{250};
constexpr std::string_view kHeaderPrefix = "kiln-";

// No second try can help with these.
bool IsFaultOfInput(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  return error != nullptr && (error->kind() == ErrorKind::kBadInput || error->kind() == ErrorKind::kLimitExceeded);
}

void BlameMessages(const MicroBatch& micro_batch, const PartialWrite& partial) {
  size_t part = 0;
  for (const PartialWrite::Loss& loss : partial.losses) {
    while (micro_batch.deliveries().messages[part].events_end <= loss.event) ++part;
    std::string& refusal = micro_batch.parts()[part].taken->refusal;
    if (refusal.empty()) refusal = partial.causes[loss.cause];
  }
}

Message DeadLetterOf(const Taken& taken, const std::string& cause) {
  const Message& message = taken.message;
  Message letter = {.body = message.body, .key = message.key, .headers = message.headers, .time_ms = message.time_ms};
  const Partition& partition = *taken.partition;
  for (auto& [name, value] : Headers{{"cause", cause},
                                     {"topic", partition.topic()},
                                     {"partition", std::to_string(partition.number())},
                                     {"offset", partition.Offset(message.position)}}) {
    name.insert(0, kHeaderPrefix);
    // A letter that was sent back to its topic has them already.
    std::erase_if(letter.headers, [&name](const auto& header) { return header.first == name; });
    letter.headers.emplace_back(std::move(name), std::move(value));
  }
  return letter;
}

}  // namespace

Writer::Writer(DeliverySink& sink, Source& source, milliseconds dead_letter_wait)
    : sink_(sink),
      shared_(*source.shared()),
      dead_letters_(source.dead_letters()),
      dead_letter_wait_(dead_letter_wait),
      thread_([this] { Run(); }) {}

Writer::~Writer() {
  {
    const std::lock_guard lock(mutex_);
    is_hurried_ = is_ending_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Writer::Start(MicroBatch micro_batch) {
  const std::lock_guard lock(mutex_);
  started_ = std::move(micro_batch);
  changed_.notify_one();
}

std::optional<MicroBatch> Writer::Collect() {
  const std::lock_guard lock(mutex_);
  return std::exchange(stored_, std::nullopt);
}

void Writer::Hurry() {
  const std::lock_guard lock(mutex_);
  is_hurried_ = true;
  changed_.notify_one();
}

bool Writer::has_given_up() const {
  const std::lock_guard lock(mutex_);
  return has_given_up_;
}

bool Writer::Rest(milliseconds time) {
  std::unique_lock lock(mutex_);
  return !changed_.wait_for(lock, time, [this] { return is_hurried_; });
}

void Writer::Run() {
  std::unique_lock lock(mutex_);
  while (!is_ending_ && !has_given_up_) {
    changed_.wait_for(lock, kDeadLetterCheckInterval, [this] { return started_ || is_ending_; });
    std::optional<MicroBatch> micro_batch = std::exchange(started_, std::nullopt);
    lock.unlock();
    if (are_dead_letters_overdue_) are_dead_letters_overdue_ = !dead_letters_->Await(milliseconds(0));
    const bool is_done = micro_batch && Store(*micro_batch) && DealWithBadMessages(*micro_batch);
    lock.lock();
    if (!micro_batch) continue;
    if (is_done) stored_ = std::move(micro_batch);
    has_given_up_ = !is_done;
    shared_.wakeup.Notify();
  }
}

bool Writer::Store(const MicroBatch& micro_batch) {
  const size_t parts = micro_batch.parts().size();
  if (parts == 0) return true;
  std::string refusal;
  for (milliseconds delay = kFirstRetryDelay;; delay = std::min(2 * delay, kRetryDelayMax)) {
    try {
      sink_.Deliver(micro_batch.batch(), micro_batch.deliveries());
      shared_.metrics.is_paused = false;
      return true;
    } catch (const PartialWrite& partial) {
      refusal = partial.what();
      if (!partial.is_worth_retrying()) {
        BlameMessages(micro_batch, partial);
        shared_.metrics.is_paused = false;
        return true;
      }
    } catch (const std::exception& error) {
      refusal = error.what();
      if (IsFaultOfInput(error)) break;
    }
    if (!shared_.metrics.is_paused.exchange(true)) ++shared_.metrics.pauses;
    pause_warning_.Log("consumption is paused until the store takes writes again: " + refusal);
    if (!Rest(delay)) return false;
  }
  shared_.metrics.is_paused = false;
  // Halving finds the messages that are to blame.
  if (parts > 1) return Store(micro_batch.Slice(0, parts / 2)) && Store(micro_batch.Slice(parts / 2, parts));
  micro_batch.parts()[0].taken->refusal = std::move(refusal);
  return true;
}

bool Writer::DealWithBadMessages(const MicroBatch& micro_batch) {
  bool has_sent = false;
  for (const std::shared_ptr<Taken>& taken : micro_batch.finished()) {
    const std::string& cause = taken->refusal.empty() ? taken->fault : taken->refusal;
    if (cause.empty()) continue;
    const Partition& partition = *taken->partition;
    shared_.metrics.NoteBadMessage(fmt::format("topic {}, partition {}, offset {}", partition.topic(),
                                               partition.number(), partition.Offset(taken->message.position)),
                                   cause);
    if (dead_letters_ == nullptr) continue;
    dead_letters_->Send(DeadLetterOf(*taken, cause));
    has_sent = true;
  }
  return !has_sent || are_dead_letters_overdue_ || AwaitDeadLetters();
}

bool Writer::AwaitDeadLetters() {
  const Clock::time_point deadline = Clock::now() + dead_letter_wait_;
  while (!dead_letters_->Await(std::min(kDeadLetterCheckInterval, dead_letter_wait_))) {
    if (!Rest(milliseconds(0))) return false;
    if (Clock::now() < deadline) continue;
    overdue_warning_.Log("the dead-letter topic does not answer; until it does, consumption goes on without waiting");
    are_dead_letters_overdue_ = true;
    break;
  }
  return true;
}

}  // namespace kiln::stream

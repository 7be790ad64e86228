#include "stream/consumer.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "model/sample.h"
#include "stream/decode.h"
#include "stream/leveller.h"
#include "stream/micro_batch.h"
#include "stream/writer.h"
#include "tuning/stages.h"

namespace kiln::stream {
namespace {

constexpr std::chrono::milliseconds kServeInterval{100};
// Bounds the syncs of a steady flow that the disk keeps up with.
constexpr std::chrono::milliseconds kBatchDistanceMin{2};
constexpr std::chrono::milliseconds kFillingTimeMax{100};
// A partition's turn ends at either, so that choosing costs little for each message.
constexpr int64_t kTurnMs = 100;
constexpr int kTurnMessages = 256;

// Passes through a decoder, which no Error would do unmistaken.
struct WriterGaveUp : std::exception {};

}  // namespace

class Consumer::Loop : private Sink {
 public:
  Loop(std::unique_ptr<Source> source, DeliverySink& sink, ConsumerOptions options)
      : options_(std::move(options)),
        source_(std::move(source)),
        shared_(*source_->shared()),
        decoder_(options_.labels, options_.push),
        leveller_(options_.partition_wait),
        writer_(sink, *source_, options_.dead_letter_wait),
        thread_([this] { Run(); }) {}

  ~Loop() override {
    is_stopping_ = true;
    writer_.Hurry();
    shared_.wakeup.Notify();
    thread_.join();
  }

 private:
  void Run() {
    try {
      while (!is_stopping_) Step();
      if (!gathered_.empty()) HandOver();
      AwaitWriter();
    } catch (const WriterGaveUp&) {
      LogInfo("some messages were not stored, and will be read again at the next start");
    } catch (const std::exception& error) {
      LogError(fmt::format("consumption has ended, and will go on at the next start: {}", error.what()));
      shared_.metrics.is_paused = true;
    }
    source_->Close();
  }

  void Step() {
    Settle();
    source_->Serve();
    parsing_since_ = Clock::now();
    const bool has_read = ReadTurn();
    const Clock::time_point now = has_read ? CountParsing() : Clock::now();
    Clock::time_point deadline = now + kServeInterval;
    if (!gathered_.empty() && !is_writing_) {
      // A backlog goes on filling it for a while, or the size would never count.
      if (now >= (has_read && !options_.batch_wait ? due_ + kFillingTimeMax : due_)) return HandOver();
      deadline = std::min(deadline, due_);
    }
    if (!has_read) shared_.wakeup.WaitUntil(deadline);
  }

  static double SecondsOf(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

  // Returns the time.
  Clock::time_point CountParsing() {
    const Clock::time_point now = Clock::now();
    tuning::CountStage(tuning::Stage::kParsing, {SecondsOf(now - std::exchange(parsing_since_, now))});
    return now;
  }

  bool IsFull() const {
    return gathered_.bytes() >=
           (options_.batch_tuner != nullptr ? options_.batch_tuner->value() : options_.batch_bytes);
  }

  bool ReadTurn() {
    const int64_t now_ms = Env::System().NowMs();
    const std::shared_ptr<Partition> partition = leveller_.Choose(source_->partitions(), Clock::now(), now_ms);
    if (!partition) return false;
    const Message* next = partition->Peek();
    if (next == nullptr) return false;
    const int64_t end_ms = std::min(next->time_ms, kTimeMsMax) + kTurnMs;
    for (int i = 0; i < kTurnMessages && next != nullptr && (i == 0 || next->time_ms <= end_ms); ++i) {
      Read(partition, now_ms);
      if (IsFull()) {
        HandOver();
        break;
      }
      next = partition->Peek();
    }
    return true;
  }

  void Read(const std::shared_ptr<Partition>& partition, int64_t now_ms) {
    if (gathered_.empty()) {
      due_ = options_.batch_wait ? Clock::now() + *options_.batch_wait
                                 : std::max(Clock::now(), handed_over_ + kBatchDistanceMin);
    }
    part_ = {std::make_shared<Taken>(Taken{partition, partition->StreamName(), partition->Take()})};
    Taken& taken = *part_.taken;
    if (taken.message.time_ms < 0 || taken.message.time_ms > kTimeMsMax) taken.message.time_ms = now_ms;
    ingest::Report report;
    try {
      report = decoder_.Decode(taken.message, *this);
      if (!report.ok()) taken.fault = report.Summary();
    } catch (const Error& error) {
      taken.fault = error.what();
    }
    if (report.skipped_histograms > 0) report.notes.emplace_back("Kiln does not store native histograms");
    if (!report.notes.empty()) note_warning_.Log(fmt::format("in topic {}: {}", partition->topic(), report.notes[0]));
    gathered_.Finish(std::move(part_.taken), report);
  }

  // Takes the next part of the message that is being decoded.
  void Write(const Batch& batch) override {
    if (IsFull()) HandOver();
    gathered_.Add(part_, batch);
    ++part_.number;
  }

  void HandOver() {
    CountParsing();
    AwaitWriter();
    parsing_since_ = Clock::now();
    const double seconds = SecondsOf(parsing_since_ - std::exchange(handed_over_, parsing_since_));
    // The size has a bearing only on a backlog, which fills one micro-batch after another.
    const bool was_full = std::exchange(last_was_full_, IsFull());
    if (options_.batch_tuner != nullptr && was_full && last_was_full_) {
      options_.batch_tuner->Record(seconds, gathered_.bytes());
    }
    writer_.Start(std::exchange(gathered_, {}));
    is_writing_ = true;
  }

  void AwaitWriter() {
    for (Settle(); is_writing_; Settle()) {
      if (writer_.has_given_up()) throw WriterGaveUp();
      source_->Serve();
      shared_.wakeup.WaitUntil(Clock::now() + kServeInterval);
    }
  }

  // Acknowledges the micro-batch that was being written, if it is stored by now.
  void Settle() {
    const std::optional<MicroBatch> stored = is_writing_ ? writer_.Collect() : std::nullopt;
    if (!stored) return;
    is_writing_ = false;
    absl::flat_hash_set<const Partition*> acknowledged;
    uint64_t bytes = 0;
    for (size_t i = stored->finished().size(); i-- > 0;) {
      const Taken& taken = *stored->finished()[i];
      if (acknowledged.insert(taken.partition.get()).second) taken.partition->Acknowledge(taken.message);
      bytes += taken.message.body.size();
    }
    if (options_.on_stored) options_.on_stored(stored->report());
    shared_.metrics.bytes += bytes;
    shared_.metrics.messages += stored->finished().size();
  }

  const ConsumerOptions options_;
  const std::unique_ptr<Source> source_;
  Shared& shared_;
  MessageDecoder decoder_;
  Leveller leveller_;
  RareWarning note_warning_;

  MicroBatch::Part part_;
  MicroBatch gathered_;
  Clock::time_point due_;
  Clock::time_point handed_over_;
  Clock::time_point parsing_since_ = Clock::now();
  bool last_was_full_ = false;
  bool is_writing_ = false;
  Writer writer_;

  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

Consumer::Consumer(std::unique_ptr<Source> source, DeliverySink& sink, ConsumerOptions options)
    : loop_(std::make_unique<Loop>(std::move(source), sink, std::move(options))) {}

Consumer::~Consumer() = default;

}  // namespace kiln::stream

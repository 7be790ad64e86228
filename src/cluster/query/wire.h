#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "cluster/query/shard.h"

// What nodes say to each other; see docs/format/peers.md. Reading throws kCorrupt.
namespace kiln::cluster::wire {

inline constexpr uint8_t kVersion = 1;

enum class Verb : uint8_t { kRenew, kOpen, kClose, kList, kScan, kEvaluate, kReadSamples, kSeries, kStatus };
enum class Outcome : uint8_t { kDone, kFailed, kGpuFailed };

struct PartitionAt {
  uint32_t partition = 0;
  int64_t offset = 0;
};

struct Opening {
  std::string node;  // For whom it is meant: an address may have passed to another.
  std::string log_id;
  std::vector<std::string> live_rule_names;
  std::vector<PartitionAt> partitions;
  int64_t wait_ms = 0;
  uint64_t reply_bytes_max = 0;
  ShardSubject subject;  // Without its interrupt.
};

// A partition of an Opening that the node does not serve.
struct Decline {
  uint32_t partition = 0;
  std::string why;
};

class Writer {
 public:
  template <typename... Values>
  explicit Writer(const Values&... values) {
    Put(values...);
  }

  template <typename... Values>
  void Put(const Values&... values) {
    (One(values), ...);
  }
  std::string Take() { return std::move(out_); }

 private:
  template <typename Number>
    requires std::integral<Number> || std::is_enum_v<Number>
  void One(Number number) {
    AppendSignedVarint(out_, static_cast<int64_t>(number));
  }
  template <typename Item>
  void One(const std::vector<Item>& items) {
    AppendVarint(out_, items.size());
    for (const Item& item : items) One(item);
  }
  template <typename Item>
  void One(const std::optional<Item>& item) {
    One(item.has_value());
    if (item) One(*item);
  }
  void One(double number) { AppendFixed(out_, number); }
  void One(std::string_view text) { AppendString(out_, text); }
  void One(const std::string& text) { AppendString(out_, text); }
  void One(const TimeRange& range);
  void One(const PartitionAt& place);
  void One(const Opening& opening);
  void One(const Decline& decline);
  void One(const compute::Selection& selection);
  void One(const compute::GroupBy& group_by);
  void One(const compute::Arguments& arguments);
  void One(const compute::ScanRequest& request);
  void One(const compute::ScanStats& stats);
  void One(const promql::Query& query);
  void One(const promql::Fragment& fragment);
  void One(const promql::AnnotationList::Entry& entry);
  void One(const promql::Partial& partial);
  void One(const LabelTable& labels);
  void One(const Shard::Listing& listing);
  void One(const Samples& samples);
  void One(const storage::Status& status);

  std::string out_;
};

class Reader {
 public:
  // Borrows `bytes`.
  explicit Reader(std::string_view bytes) : in_(bytes) {}

  template <typename Value>
  Value Get() {
    Value value = Value();
    One(value);
    return value;
  }

 private:
  template <typename... Values>
  void Fill(Values&... values) {
    (One(values), ...);
  }

  template <typename Number>
    requires std::integral<Number> || std::is_enum_v<Number>
  void One(Number& number) {
    number = static_cast<Number>(in_.SignedVarint());
  }
  template <typename Item>
  void One(std::vector<Item>& items) {
    for (size_t count = in_.Count(); count > 0; --count) One(items.emplace_back());
  }
  template <typename Item>
  void One(std::optional<Item>& item) {
    if (Get<bool>()) One(item.emplace());
  }
  void One(double& number) { number = in_.Fixed<double>(); }
  void One(std::string& text) { text = in_.String(); }
  void One(TimeRange& range);
  void One(PartitionAt& place);
  void One(Opening& opening);
  void One(Decline& decline);
  void One(compute::Selection& selection);
  void One(compute::GroupBy& group_by);
  void One(compute::Arguments& arguments);
  void One(compute::ScanRequest& request);
  void One(compute::ScanStats& stats);
  void One(promql::Query& query);
  void One(promql::Fragment& fragment);
  void One(promql::AnnotationList::Entry& entry);
  void One(promql::Partial& partial);
  void One(LabelTable& labels);
  void One(Shard::Listing& listing);
  void One(Samples& samples);
  void One(storage::Status& status);

  ByteReader in_;
};

inline Writer Request(Verb verb, uint64_t session) { return Writer(kVersion, verb, session); }

}  // namespace kiln::cluster::wire

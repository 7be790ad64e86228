#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

// Numbered as in remote write.
enum class MetricType : uint8_t { kUnknown, kCounter, kGauge, kHistogram, kGaugeHistogram, kSummary, kInfo, kStateSet };

// As OpenMetrics and the HTTP API spell it, such as "gaugehistogram".
std::string_view MetricTypeName(MetricType type);

// What a sender says about a metric family.
struct MetricMetadata {
  MetricType type = MetricType::kUnknown;
  std::string help;
  std::string unit;

  friend bool operator==(const MetricMetadata&, const MetricMetadata&) = default;
};

// The metadata that senders and targets have given, in RAM only, since they all repeat it. When it is full, what was
// last recorded longest ago goes first. Thread-safe.
class MetadataStore {
 public:
  static constexpr size_t kBytesMaxDefault = 64 << 20;
  static constexpr size_t kEntriesPerFamilyMax = 16;
  static constexpr size_t kEntryBytesMax = 64 << 10;  // Name, help and unit together.

  explicit MetadataStore(size_t bytes_max = kBytesMaxDefault) : bytes_max_(bytes_max) {}

  // Ignores an entry that has no name, says nothing, or is longer than kEntryBytesMax.
  void Record(std::string_view family, MetricType type, std::string_view help, std::string_view unit);

  // Each family's distinct entries, the one first recorded in front. With a name, only that family.
  using Families = std::map<std::string, std::vector<MetricMetadata>>;
  Families List(std::string_view family = {}) const;

 private:
  struct Entry {
    std::string family;
    MetricMetadata metadata;
    uint64_t turn = 0;  // Rises with each Record.

    size_t bytes() const;
  };
  using Entries = std::list<Entry>;

  void Remove(Entries::iterator entry);

  const size_t bytes_max_;
  mutable std::mutex mutex_;
  Entries entries_;  // By turn.
  std::map<std::string, std::vector<Entries::iterator>, std::less<>> families_;
  size_t bytes_ = 0;
  uint64_t turn_ = 0;
};

}  // namespace kiln

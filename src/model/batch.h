#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

// Strings that share one buffer.
class StringList {
 public:
  size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t i) const {
    const size_t begin = i == 0 ? 0 : ends_[i - 1];
    return {bytes_.data() + begin, ends_[i] - begin};
  }
  // Returns its position.
  uint32_t Add(std::string_view text) {
    ends_.push_back(bytes_.append(text).size());
    return static_cast<uint32_t>(ends_.size() - 1);
  }
  void Clear() {
    bytes_.clear();
    ends_.clear();
  }

 private:
  std::string bytes_;
  std::vector<size_t> ends_;
};

// What every way in produces: events, as columns. An event is a time, a label set and some fields, and each field
// becomes a sample of the series that has the field's metric name and the event's labels.
struct Batch {
  // Entries may repeat, but each costs a look-up in the index, so decoders share them where that is cheap.
  StringList label_keys;  // Made by AppendLabelKey.
  StringList metrics;     // Passed by CheckMetricName.

  std::vector<uint32_t> event_labels;  // Positions in `label_keys`.
  std::vector<int64_t> event_times_ms;
  std::vector<uint32_t> event_ends;  // An event's fields run from the end of the one before to here.

  std::vector<uint32_t> field_metrics;  // Positions in `metrics`.
  std::vector<double> field_values;

  size_t events() const { return event_ends.size(); }
  size_t samples() const { return field_values.size(); }

  void AddField(uint32_t metric, double value) {
    field_metrics.push_back(metric);
    field_values.push_back(value);
  }
  // Makes an event of the fields added since the last one.
  void EndEvent(uint32_t labels, int64_t time_ms) {
    event_labels.push_back(labels);
    event_times_ms.push_back(time_ms);
    event_ends.push_back(static_cast<uint32_t>(samples()));
  }
  // Forgets the fields added since the last event.
  void DropOpenFields() {
    field_metrics.resize(event_ends.empty() ? 0 : event_ends.back());
    field_values.resize(field_metrics.size());
  }
  void Clear() {
    label_keys.Clear();
    metrics.Clear();
    event_labels.clear();
    event_times_ms.clear();
    event_ends.clear();
    DropOpenFields();
  }
};

class Sink {
 public:
  virtual ~Sink() = default;
  // Where a series already has a sample at a time, the first value stays. Throws kBadInput, and takes nothing, if a
  // time lies beyond kTimeMsMax.
  virtual void Write(const Batch& batch) = 0;
};

}  // namespace kiln

#include "ingest/json_events.h"

#include <absl/container/node_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ingest/batch_writer.h"
#include "ingest/event_rules.h"
#include "ingest/event_time.h"
#include "ingest/json_object.h"
#include "ingest/json_splitter.h"
#include "ingest/long_table.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"

namespace kiln::ingest {
namespace {

using Kind = JsonMember::Kind;
using Members = std::span<const JsonMember>;

constexpr size_t kShapeBytesMax = 1 << 20;  // Of the keys of all remembered shapes.

// What follows from an event's keys alone. Events mostly repeat a few lists of keys, so it is worked out once for each.
struct Shape {
  struct Key {
    MetricSlot metric;  // Holds the key's name, whether or not it is used as a field.
    bool always_label = false;
    bool may_be_time = false;
    bool seen_as_string = false;
    bool seen_as_number = false;
  };

  Shape(Members members, const EventOptions& options) : by_name(members.size()) {
    std::iota(by_name.begin(), by_name.end(), 0);
    for (const JsonMember& member : members) {
      const bool may_be_time = TimeRank(member.key, options).has_value();
      if (may_be_time) time_keys.push_back(keys.size());
      keys.push_back(
          {{std::string(member.key)}, IsIdentifying(member.key) || IsListedLabel(member.key, options), may_be_time});
    }
    std::vector<std::string> names;
    names.reserve(keys.size());
    for (const Key& key : keys) names.push_back(key.metric.name);
    long_table = LongTable::Of(names, options);
    for (const std::string& name : names) {
      if (fault.empty() && !(long_table && name == kMetricNameLabel)) fault = FaultOfName(name);
    }
    std::ranges::sort(time_keys, {},
                      [&](size_t i) { return std::pair(*TimeRank(members[i].key, options), members[i].key); });
    const auto key_of = [&](size_t i) { return members[i].key; };
    std::ranges::sort(by_name, {}, key_of);
    if (const auto twice = std::ranges::adjacent_find(by_name, {}, key_of); twice != by_name.end()) {
      fault = fmt::format("the key {} is given twice", Excerpt(key_of(*twice)));
    }
  }

  bool Fits(Members members) const {
    return std::ranges::equal(keys, members,
                              [](const Key& key, const JsonMember& member) { return key.metric.name == member.key; });
  }

  std::vector<Key> keys;
  std::vector<size_t> by_name;
  std::vector<size_t> time_keys;  // The best first.
  std::optional<LongTable> long_table;
  std::string fault;
};

// An integer keeps its digits, however many. Other spellings of one number give one label: 3.0 and 3e0 are "3".
std::string_view NumberAsLabel(const JsonMember& member, std::string& scratch) {
  std::string_view rest = member.text;
  Take(rest, "-");
  TakeDigits(rest);
  if (member.number == 0) return "0";
  if (rest.empty() || (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos)) {
    return member.text.substr(0, member.text.size() - rest.size());
  }
  return scratch = fmt::to_string(member.number);
}

class JsonEvents {
 public:
  JsonEvents(const EventOptions& options, Sink& sink)
      : options_(options), writer_(sink), times_(options), timeless_(options) {}

  Report Decode(const Input& input) {
    TextReader reader(input);
    JsonObjectParser parser;
    const auto handle = [&](std::string_view text, uint64_t line, std::string& fault) {
      if (!parser.Parse(text, fault)) return false;
      Add(parser.members(), line);
      return true;
    };
    SplitJsonObjects(reader, handle, writer_.report());
    if (repeats_.first_line() != 0) {
      writer_.report().notes.push_back(
          fmt::format("line {} has no timestamp, time or ts and repeats a series; of such events only the first is "
                      "kept, without --first-time and --interval (first-time=, interval=)",
                      repeats_.first_line()));
    }
    writer_.report().format = "JSON";
    times_.AddNotes(writer_.report().notes);
    return writer_.Finish();
  }

 private:
  Shape& ShapeOf(Members members) {
    if (last_shape_ != nullptr && last_shape_->Fits(members)) return *last_shape_;
    signature_.clear();
    for (const JsonMember& member : members) AppendString(signature_, member.key);
    if (shape_bytes_ > kShapeBytesMax) {
      shapes_.clear();
      shape_bytes_ = 0;
    }
    const auto [shape, is_new] = shapes_.try_emplace(signature_, members, options_);
    if (is_new) shape_bytes_ += signature_.size();
    last_shape_ = &shape->second;
    return shape->second;
  }

  void NoteMixedKey(std::string_view key, uint64_t line) {
    if (std::exchange(noted_mixed_key_, true)) return;
    writer_.report().notes.push_back(
        fmt::format("by line {}, {} has held both a number, which is a field, and a string, which is a label; write "
                    "null for a missing number",
                    line, Excerpt(key)));
  }

  void Add(Members members, uint64_t line) {
    Report& report = writer_.report();
    Shape& shape = ShapeOf(members);
    if (!shape.fault.empty()) return report.Reject(line, shape.fault);

    const auto time_key =
        std::ranges::find_if(shape.time_keys, [&](size_t i) { return members[i].kind != Kind::kNull; });
    const JsonMember* time = time_key == shape.time_keys.end() ? nullptr : &members[*time_key];
    if (const std::optional<LongTable>& table = shape.long_table;
        table && (table->is_export || members[table->metric_column].kind == Kind::kString)) {
      return AddSample(members, shape, time, line);
    }
    labels_.clear();
    fields_.clear();
    number_labels_.resize(members.size());
    bool has_null_field = false;
    for (const size_t i : shape.by_name) {
      const JsonMember& member = members[i];
      Shape::Key& key = shape.keys[i];
      if (member.kind == Kind::kNested) return RejectNested(member, line);
      if (member.kind == Kind::kNull) {
        has_null_field |= !key.always_label && !key.may_be_time;
      } else if (key.always_label) {
        labels_.push_back(
            {member.key, member.kind == Kind::kNumber ? NumberAsLabel(member, number_labels_[i]) : member.text});
      } else if (member.kind != Kind::kString) {
        if (&member != time) fields_.push_back(i);
        key.seen_as_number = true;
      } else if (!key.may_be_time) {  // As a label, a second time would make a series of each event.
        labels_.push_back({member.key, member.text});
        key.seen_as_string = true;
      }
      if (key.seen_as_string && key.seen_as_number) NoteMixedKey(member.key, line);
    }

    writer_.SetLabels(labels_);
    const std::optional<int64_t> time_ms = TimeOf(time, fields_.empty() ? "" : members[fields_[0]].key, line);
    if (!time_ms) return;
    if (fields_.empty() && !has_null_field) {
      return report.Reject(
          line,
          "the event has no field: no number or boolean besides its time and labels (a number in quotes is a label)");
    }
    for (const size_t i : fields_) {
      writer_.AddField(shape.keys[i].metric, members[i].number);
      if (!time && !timeless_.advances()) repeats_.Add(writer_.label_key(), members[i].key, line);
    }
    writer_.EndEvent(*time_ms);
  }

  // An event that names its one metric. All else in it is a label.
  void AddSample(Members members, const Shape& shape, const JsonMember* time, uint64_t line) {
    const JsonMember& metric = members[shape.long_table->metric_column];
    const JsonMember& value = members[shape.long_table->value_column];
    if (metric.kind != Kind::kString || metric.text.empty())
      return writer_.report().Reject(line, "the event names no metric");
    labels_.clear();
    number_labels_.resize(members.size());
    for (const size_t i : shape.by_name) {
      const JsonMember& member = members[i];
      if (member.kind == Kind::kNested) return RejectNested(member, line);
      if (&member == &metric || &member == &value || member.kind == Kind::kNull || shape.keys[i].may_be_time) continue;
      labels_.push_back(
          {member.key, member.kind == Kind::kNumber ? NumberAsLabel(member, number_labels_[i]) : member.text});
    }
    const std::optional<double> number = value.kind == Kind::kString ? ParseNumber(Trim(value.text)) : value.number;
    if (!number && !IsMissing(Trim(value.text))) {
      return writer_.report().Reject(line, fmt::format("the value {} is not a number", Excerpt(value.text)));
    }
    writer_.SetLabels(labels_);
    const std::optional<int64_t> time_ms = TimeOf(time, metric.text, line);
    if (!time_ms) return;
    if (number && value.kind != Kind::kNull) writer_.AddField(named_metrics_.Get(metric.text), *number);
    if (!time && !timeless_.advances()) repeats_.Add(writer_.label_key(), metric.text, line);
    writer_.EndEvent(*time_ms);
  }

  void RejectNested(const JsonMember& member, uint64_t line) {
    writer_.report().Reject(
        line, Excerpt(member.key) +
                  " holds an object or an array; an event is flat, with strings, numbers, booleans and nulls");
  }

  // Of the event whose labels are set. Rejects it if its time cannot be read.
  std::optional<int64_t> TimeOf(const JsonMember* time, std::string_view metric, uint64_t line) {
    if (time == nullptr) return timeless_.Next({writer_.label_key(), metric});
    const std::optional<int64_t> time_ms = times_.Read(Trim(time->text), {writer_.label_key(), metric});
    if (!time_ms) writer_.report().Reject(line, times_.Explain(Trim(time->text)));
    return time_ms;
  }

  const EventOptions& options_;
  BatchWriter writer_;
  TimeReader times_;
  TimelessClock timeless_;
  MetricSlots named_metrics_;
  TimelessRepeats repeats_;
  bool noted_mixed_key_ = false;

  absl::node_hash_map<std::string, Shape> shapes_;
  size_t shape_bytes_ = 0;
  Shape* last_shape_ = nullptr;

  // Reused from event to event.
  std::string signature_;
  std::vector<Label> labels_;
  std::vector<size_t> fields_;
  std::vector<std::string> number_labels_;
};

}  // namespace

Report DecodeJson(const Input& input, const EventOptions& options, Sink& sink) {
  return JsonEvents(options, sink).Decode(input);
}

}  // namespace kiln::ingest

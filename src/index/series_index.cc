#include "index/series_index.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <string>
#include <utility>

#include "base/shared_mutex.h"
#include "base/stable_vector.h"
#include "index/chosen_sets.h"
#include "index/indexed_label.h"

namespace kiln::index {
namespace {

// What an entry takes beside its text: its string or key, its lists, and its place in a table that is half full.
constexpr uint64_t kMetricEntryBytes = 160;
constexpr uint64_t kLabelSetEntryBytes = 100;
constexpr uint64_t kSeriesEntryBytes = 48;
constexpr uint64_t kLabelOfMetricBytes = 32;

// Finding a series by its key, which misses the cache, takes as long as testing so many of a metric's in their order.
constexpr uint64_t kTestsPerLookUp = 48;

uint64_t Packed(SeriesKey key) { return (uint64_t{key.metric} << 32) | key.label_set; }

// Keys mostly come in the order of `entries`, in which they were first seen. That guess saves a hash, and a cache miss
// in `numbers`. After one that is wrong, it waits for two keys in order.
template <typename Entries, typename Map, typename Keys, typename MapKeyOf>
std::vector<uint32_t> LookUpInOrder(SharedMutex& mutex, const Entries& entries, const Map& numbers, const Keys& keys,
                                    MapKeyOf&& map_key_of) {
  std::vector<uint32_t> result(keys.size(), kNotIndexed);
  const std::shared_lock lock(mutex);
  const uint32_t count = entries.size();
  uint32_t guess = 0;
  bool is_in_order = false;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (is_in_order && guess < count && entries[guess] == keys[i]) {
      result[i] = guess;
    } else if (const auto found = numbers.find(map_key_of(keys[i])); found != numbers.end()) {
      result[i] = found->second;
    }
    is_in_order = result[i] == guess;
    guess = result[i] + 1;
  }
  return result;
}

// Completes the `result` of a look-up, and takes the exclusive lock only if entries are new.
template <typename Map, typename KeyAt, typename Insert>
std::vector<uint32_t> Intern(SharedMutex& mutex, const Map& numbers, std::vector<uint32_t> result, KeyAt&& key_at,
                             Insert&& insert) {
  std::vector<size_t> missing;
  for (size_t i = 0; i < result.size(); ++i) {
    if (result[i] == kNotIndexed) missing.push_back(i);
  }
  constexpr size_t kInsertsPerLock = 256;  // Queries get their turn in between.
  for (size_t begin = 0; begin < missing.size(); begin += kInsertsPerLock) {
    const std::lock_guard lock(mutex);
    for (const size_t i : std::span(missing).subspan(begin, std::min(kInsertsPerLock, missing.size() - begin))) {
      const auto found = numbers.find(key_at(i));
      result[i] = found != numbers.end() ? found->second : insert(i);
    }
  }
  return result;
}

// Series as text, in which each metric and label set stands once, however many share it.
struct SpelledSeries {
  SpelledSeries(const SeriesIndex& index, std::span<const uint32_t> series) {
    absl::flat_hash_map<uint32_t, uint32_t> metric_positions;
    absl::flat_hash_map<uint32_t, uint32_t> set_positions;
    positions.reserve(series.size());
    for (const uint32_t id : series) {
      const SeriesKey key = index.KeyOf(id);
      const auto [metric, is_new_metric] = metric_positions.try_emplace(key.metric, names.size());
      if (is_new_metric) names.Add(index.MetricName(key.metric));
      const auto [set, is_new_set] = set_positions.try_emplace(key.label_set, label_keys.size());
      if (is_new_set) label_keys.Add(index.LabelKey(key.label_set));
      positions.push_back({metric->second, set->second});
    }
  }

  // Given the numbers of `names` and of `label_keys`.
  std::vector<SeriesKey> Keys(std::span<const uint32_t> metrics, std::span<const uint32_t> label_sets) const {
    std::vector<SeriesKey> keys = positions;
    for (SeriesKey& key : keys) key = {metrics[key.metric], label_sets[key.label_set]};
    return keys;
  }

  StringList names;
  StringList label_keys;
  std::vector<SeriesKey> positions;
};

}  // namespace

struct SeriesIndex::Tables {
  struct Metric {
    std::vector<uint32_t> series;  // Ascending.
    absl::flat_hash_set<std::string_view> label_names;
  };

  std::vector<uint32_t> MatchMetrics(std::span<const Matcher> matchers, MatchPacer& pacer) const;
  // False if what it added may not ascend.
  bool AddSeriesIn(uint32_t metric, ChosenSets& sets, std::vector<uint32_t>& selected) const;

  StableVector<SeriesKey> series;
  StableVector<std::string> label_keys;
  std::shared_ptr<Dictionary> metric_names = std::make_shared<Dictionary>();
  std::atomic<uint64_t> bytes = 0;

  mutable SharedMutex mutex;  // Guards the rest, and adding to the above.
  absl::flat_hash_map<std::string_view, uint32_t> metric_of;
  absl::flat_hash_map<std::string_view, uint32_t> label_set_of;
  absl::flat_hash_map<uint64_t, uint32_t> series_of;
  std::vector<Metric> metrics = std::vector<Metric>(1);
  absl::node_hash_map<std::string_view, IndexedLabel> labels;
};

SeriesIndex::SeriesIndex() : tables_(std::make_shared<Tables>()) {}

std::vector<uint32_t> SeriesIndex::AddMetrics(const StringList& names) {
  Tables& t = *tables_;
  const auto insert = [&](size_t i) {
    const uint32_t metric = t.metric_names->Add(names[i]);
    t.metric_of.emplace(MetricName(metric), metric);
    t.metrics.emplace_back();
    t.bytes += kMetricEntryBytes + names[i].size();
    return metric;
  };
  return Intern(t.mutex, t.metric_of, FindMetrics(names), [&](size_t i) { return names[i]; }, insert);
}

std::vector<uint32_t> SeriesIndex::AddLabelSets(const StringList& label_keys) {
  Tables& t = *tables_;
  const auto insert = [&](size_t i) {
    const uint32_t set = t.label_keys.Add(std::string(label_keys[i]));
    t.label_set_of.emplace(LabelKey(set), set);
    uint64_t bytes = kLabelSetEntryBytes + label_keys[i].size();
    ForEachLabel(LabelKey(set), [&](Label label) { bytes += t.labels[label.name].Add(set, label.value); });
    t.bytes += bytes;
    return set;
  };
  return Intern(t.mutex, t.label_set_of, FindLabelSets(label_keys), [&](size_t i) { return label_keys[i]; }, insert);
}

std::vector<uint32_t> SeriesIndex::AddSeries(std::span<const SeriesKey> keys) {
  Tables& t = *tables_;
  const auto insert = [&](size_t i) {
    const uint32_t series = t.series.Add(keys[i]);
    t.series_of.emplace(Packed(keys[i]), series);
    Tables::Metric& metric = t.metrics[keys[i].metric];
    metric.series.push_back(series);
    const size_t names_before = metric.label_names.size();
    ForEachLabel(LabelKey(keys[i].label_set), [&](Label label) { metric.label_names.insert(label.name); });
    t.bytes += kSeriesEntryBytes + (metric.label_names.size() - names_before) * kLabelOfMetricBytes;
    return series;
  };
  return Intern(t.mutex, t.series_of, FindSeries(keys), [&](size_t i) { return Packed(keys[i]); }, insert);
}

std::vector<uint32_t> SeriesIndex::AddSeries(const StringList& names, const StringList& label_keys) {
  const std::vector<uint32_t> metrics = AddMetrics(names);
  const std::vector<uint32_t> label_sets = AddLabelSets(label_keys);
  std::vector<SeriesKey> keys(metrics.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = {metrics[i], label_sets[i]};
  return AddSeries(keys);
}

std::vector<uint32_t> SeriesIndex::AddFrom(const SeriesIndex& other, std::span<const uint32_t> series) {
  const SpelledSeries spelled(other, series);
  return AddSeries(spelled.Keys(AddMetrics(spelled.names), AddLabelSets(spelled.label_keys)));
}

std::vector<uint32_t> SeriesIndex::FindFrom(const SeriesIndex& other, std::span<const uint32_t> series) const {
  const SpelledSeries spelled(other, series);
  return FindSeries(spelled.Keys(FindMetrics(spelled.names), FindLabelSets(spelled.label_keys)));
}

std::vector<uint32_t> SeriesIndex::FindMetrics(const StringList& names) const {
  const Tables& t = *tables_;
  return LookUpInOrder(t.mutex, *t.metric_names, t.metric_of, names, std::identity());
}

std::vector<uint32_t> SeriesIndex::FindLabelSets(const StringList& label_keys) const {
  const Tables& t = *tables_;
  return LookUpInOrder(t.mutex, t.label_keys, t.label_set_of, label_keys, std::identity());
}

std::vector<uint32_t> SeriesIndex::FindSeries(std::span<const SeriesKey> keys) const {
  const Tables& t = *tables_;
  return LookUpInOrder(t.mutex, t.series, t.series_of, keys, Packed);
}

uint32_t SeriesIndex::series_count() const { return tables_->series.size(); }
SeriesKey SeriesIndex::KeyOf(uint32_t series) const { return tables_->series[series]; }
std::string_view SeriesIndex::MetricName(uint32_t metric) const { return (*tables_->metric_names)[metric]; }
std::string_view SeriesIndex::LabelKey(uint32_t label_set) const { return tables_->label_keys[label_set]; }
uint64_t SeriesIndex::bytes() const { return tables_->bytes; }

size_t SeriesIndex::CountValues(std::string_view name) const {
  if (name == kMetricNameLabel) return tables_->metric_names->size() - 1;
  const std::shared_lock lock(tables_->mutex);
  const auto label = tables_->labels.find(name);
  return label == tables_->labels.end() ? 0 : label->second.dictionary()->size() - 1;
}

std::vector<uint32_t> SeriesIndex::Tables::MatchMetrics(std::span<const Matcher> matchers, MatchPacer& pacer) const {
  uint32_t begin = 1;
  uint32_t end = metric_names->size();
  for (const Matcher& matcher : matchers) {
    if (matcher.name() != kMetricNameLabel || matcher.op() != MatchOp::kEqual) continue;
    const auto found = metric_of.find(matcher.value());
    if (found == metric_of.end()) return {};
    begin = found->second;
    end = begin + 1;
  }
  std::vector<uint32_t> matched;
  for (uint32_t metric = begin; metric < end; ++metric) {
    const auto accepts = [&](const Matcher& m) {
      return m.name() != kMetricNameLabel || pacer.Matches(m, (*metric_names)[metric]);
    };
    if (std::ranges::all_of(matchers, accepts)) matched.push_back(metric);
  }
  return matched;
}

bool SeriesIndex::Tables::AddSeriesIn(uint32_t metric, ChosenSets& sets, std::vector<uint32_t>& selected) const {
  const std::vector<uint32_t>& all = metrics[metric].series;
  if (sets.count() == label_keys.size()) {
    selected.insert(selected.end(), all.begin(), all.end());
  } else if (sets.count() * kTestsPerLookUp < all.size()) {
    for (const uint32_t set : sets.list()) {
      if (const auto found = series_of.find(Packed({metric, set})); found != series_of.end()) {
        selected.push_back(found->second);
      }
    }
    return false;
  } else {
    const auto is_chosen = sets.Tester();
    size_t end = selected.size();
    selected.resize(end + std::min<size_t>(all.size(), sets.count()) + 1);
    for (const uint32_t id : all) {  // Without a branch, since the chosen follow no pattern.
      selected[end] = id;
      end += is_chosen(series[id].label_set) ? 1 : 0;
    }
    selected.resize(end);
  }
  return true;
}

std::vector<uint32_t> SeriesIndex::Select(std::span<const Matcher> matchers, const Interrupt& interrupt) const {
  const Tables& t = *tables_;
  std::vector<uint32_t> selected;
  bool ascends = false;
  {
    std::shared_lock lock(t.mutex);
    MatchPacer pacer(lock, interrupt);
    const std::vector<uint32_t> metrics = t.MatchMetrics(matchers, pacer);
    if (metrics.empty()) return {};
    roaring::Roaring sets;
    sets.addRange(0, t.label_keys.size());
    // Equalities go first: they are cheap, and leave the others less to do.
    for (const bool equalities : {true, false}) {
      for (const Matcher& matcher : matchers) {
        if (matcher.name() == kMetricNameLabel || (matcher.op() == MatchOp::kEqual) != equalities) continue;
        if (const auto label = t.labels.find(matcher.name()); label != t.labels.end()) {
          label->second.Filter(matcher, sets, pacer);
        } else if (!matcher.Matches("")) {
          return {};
        }
      }
    }
    ChosenSets chosen(std::move(sets));
    for (const uint32_t metric : metrics) ascends = t.AddSeriesIn(metric, chosen, selected) && metrics.size() == 1;
  }
  if (!ascends && !std::ranges::is_sorted(selected)) std::ranges::sort(selected);
  if (selected.capacity() > 2 * selected.size()) selected.shrink_to_fit();  // A query's budget counts only its size.
  return selected;
}

LabelTable SeriesIndex::Labels(std::vector<uint32_t> series, bool are_of_one_metric) const {
  const Tables& t = *tables_;
  absl::flat_hash_set<uint32_t> metrics;
  uint32_t last_metric = 0;
  for (const uint32_t id : std::span(series).first(are_of_one_metric && !series.empty() ? 1 : series.size())) {
    const uint32_t metric = t.series[id].metric;
    if (std::exchange(last_metric, metric) != metric) metrics.insert(metric);
  }
  const auto ids = std::make_shared<const std::vector<uint32_t>>(std::move(series));
  const auto column_of = [tables = tables_, ids](std::span<const uint32_t> rows,
                                                 std::shared_ptr<const Dictionary> dictionary,
                                                 uint32_t SeriesKey::* part) {
    LabelColumn column{std::vector<uint32_t>(rows.size()), std::move(dictionary)};
    std::ranges::transform(rows, column.codes.begin(), [&all = tables->series, id = ids->data(), part](uint32_t row) {
      return all[id[row]].*part;
    });
    return column;
  };

  // Each reader holds `column_of`, and so may borrow from the tables.
  LabelTable table(ids->size());
  const uint32_t only_metric = metrics.size() == 1 ? last_metric : 0;
  table.Set(std::string(kMetricNameLabel), [&t, column_of, only_metric](std::span<const uint32_t> rows) {
    if (only_metric != 0) return LabelColumn{std::vector<uint32_t>(rows.size(), only_metric), t.metric_names};
    return column_of(rows, t.metric_names, &SeriesKey::metric);
  });
  const std::shared_lock lock(t.mutex);
  absl::flat_hash_set<std::string_view> names;
  for (const uint32_t metric : metrics) {
    names.insert(t.metrics[metric].label_names.begin(), t.metrics[metric].label_names.end());
  }
  for (const std::string_view name : names) {
    table.Set(std::string(name), [&t, column_of, label = &t.labels.at(name)](std::span<const uint32_t> rows) {
      LabelColumn column = column_of(rows, label->dictionary(), &SeriesKey::label_set);
      const std::shared_lock reading(t.mutex);
      label->ToCodes(column.codes);
      return column;
    });
  }
  // Any dictionary serves that no other index has.
  table.SetIdentity([&t, column_of](std::span<const uint32_t> rows) {
    return column_of(rows, t.metric_names, &SeriesKey::label_set);
  });
  return table;
}

}  // namespace kiln::index

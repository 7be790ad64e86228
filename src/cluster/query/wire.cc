#include "cluster/query/wire.h"

#include <algorithm>
#include <cstring>

#include "model/column_builder.h"
#include "storage/fields.h"

namespace kiln::cluster::wire {
namespace {

void Require(bool is_sound, const char* what) {
  if (!is_sound) throw Error(ErrorKind::kCorrupt, std::string("a node has sent malformed ") + what);
}

void CopyDoubles(ByteReader& in, std::span<double> to) {
  if (!to.empty()) std::memcpy(to.data(), in.Bytes(to.size_bytes()).data(), to.size_bytes());
}

bool IsQueryTime(int64_t ms) { return ms >= -compute::kQueryMsMax && ms <= compute::kQueryMsMax; }

// What compute::Windows promises to the kernels.
bool IsSound(const compute::ScanRequest& request) {
  using enum compute::WindowFunction;
  const compute::Windows& windows = request.windows;
  const compute::WindowFunction function = request.function;
  const bool may_stand_still = function == kPrediction || function == kQuantile || function == kSmoothing;
  const bool takes_arguments = may_stand_still || compute::Sifts(function);
  return function <= kMaxTime && windows.steps > 0 && windows.range_ms > 0 &&
         windows.step_ms >= (may_stand_still ? 0 : 1) && IsQueryTime(windows.first_end_ms) &&
         IsQueryTime(windows.range_ms) && IsQueryTime(windows.step_ms) &&
         (windows.steps == 1 || windows.step_ms <= 2 * compute::kQueryMsMax / (windows.steps - 1)) &&
         (request.arguments.size() == windows.steps || (request.arguments.empty() && !takes_arguments));
}

}  // namespace

void Writer::One(const TimeRange& range) { Put(range.min_ms, range.max_ms); }
void Reader::One(TimeRange& range) { Fill(range.min_ms, range.max_ms); }

void Writer::One(const PartitionAt& place) { Put(place.partition, place.offset); }
void Reader::One(PartitionAt& place) { Fill(place.partition, place.offset); }

void Writer::One(const Decline& decline) { Put(decline.partition, decline.why); }
void Reader::One(Decline& decline) { Fill(decline.partition, decline.why); }

void Writer::One(const Opening& opening) {
  const compute::QueryLimits& limits = opening.subject.limits;
  Put(opening.node, opening.log_id, opening.live_rule_names, opening.partitions, opening.wait_ms,
      opening.reply_bytes_max, opening.subject.selections, limits.memory_bytes_max, limits.cpu_only, limits.kind);
}
void Reader::One(Opening& opening) {
  compute::QueryLimits& limits = opening.subject.limits;
  Fill(opening.node, opening.log_id, opening.live_rule_names, opening.partitions, opening.wait_ms,
       opening.reply_bytes_max, opening.subject.selections, limits.memory_bytes_max, limits.cpu_only, limits.kind);
}

void Writer::One(const compute::Selection& selection) {
  storage::AppendMatchers(out_, selection.matchers);
  Put(selection.range);
}
void Reader::One(compute::Selection& selection) {
  selection.matchers = storage::ReadMatchers(in_);
  Fill(selection.range);
}

void Writer::One(const compute::GroupBy& group_by) { Put(group_by.aggregation, group_by.labels, group_by.without); }
void Reader::One(compute::GroupBy& group_by) {
  Fill(group_by.aggregation, group_by.labels, group_by.without);
  Require(group_by.aggregation <= compute::Aggregation::kTotals, "groups");
}

void Writer::One(const compute::Arguments& arguments) { Put(arguments.first, arguments.second); }
void Reader::One(compute::Arguments& arguments) { Fill(arguments.first, arguments.second); }

void Writer::One(const compute::ScanRequest& request) {
  const compute::Windows& windows = request.windows;
  Put(request.selection, request.function, windows.first_end_ms, windows.step_ms, windows.range_ms, windows.steps,
      request.group_by, request.arguments);
}
void Reader::One(compute::ScanRequest& request) {
  compute::Windows& windows = request.windows;
  Fill(request.selection, request.function, windows.first_end_ms, windows.step_ms, windows.range_ms, windows.steps,
       request.group_by, request.arguments);
  Require(IsSound(request), "windows");
}

void Writer::One(const compute::ScanStats& stats) {
  Put(stats.backend == "cuda", stats.seconds);
  for (const uint64_t samples : stats.samples) Put(samples);
}
void Reader::One(compute::ScanStats& stats) {
  stats.backend = Get<bool>() ? "cuda" : "cpu";
  Fill(stats.seconds);
  for (uint64_t& samples : stats.samples) Fill(samples);
}

void Writer::One(const promql::Query& query) {
  Put(query.text, query.start_ms, query.end_ms, query.step_ms, query.lookback_ms, query.subquery_step_ms,
      query.features.experimental_functions);
}
void Reader::One(promql::Query& query) {
  Fill(query.text, query.start_ms, query.end_ms, query.step_ms, query.lookback_ms, query.subquery_step_ms,
       query.features.experimental_functions);
}

void Writer::One(const promql::Fragment& fragment) { Put(fragment.kind, fragment.begin, fragment.end); }
void Reader::One(promql::Fragment& fragment) {
  Fill(fragment.kind, fragment.begin, fragment.end);
  Require(fragment.kind <= promql::Fragment::Kind::kValueCounts, "operations");
}

void Writer::One(const promql::AnnotationList::Entry& entry) {
  Put(entry.place.line, entry.place.column, entry.message);
}
void Reader::One(promql::AnnotationList::Entry& entry) { Fill(entry.place.line, entry.place.column, entry.message); }

void Writer::One(const promql::Partial& partial) {
  const compute::HostMatrix& cells = partial.cells;
  Put(partial.labels, partial.annotations.warnings.entries(), partial.annotations.infos.entries(), cells.steps);
  out_.append(AsChars(std::span(cells.cells.get(), cells.rows * cells.steps)));
}
void Reader::One(promql::Partial& partial) {
  Fill(partial.labels);
  for (promql::AnnotationList* list : {&partial.annotations.warnings, &partial.annotations.infos}) {
    for (const auto& [place, message] : Get<std::vector<promql::AnnotationList::Entry>>()) list->Add(place, message);
  }
  const size_t rows = partial.labels.rows();
  const auto steps = Get<uint32_t>();
  Require(rows * steps <= in_.size() / sizeof(double), "cells");
  const auto cells = std::static_pointer_cast<double>(compute::AllocateRam(rows * steps * sizeof(double)));
  CopyDoubles(in_, {cells.get(), rows * steps});
  partial.cells = {cells, rows, steps};
}

// A value is spelled where it first stands, and so gets the next code.
void Writer::One(const LabelTable& labels) {
  const std::vector<std::string> names = labels.Names();
  Put(labels.rows(), names);
  for (const std::string& name : names) {
    const LabelColumn column = labels.Column(name);
    absl::flat_hash_map<uint32_t, uint32_t> sent = {{0, 0}};
    for (const uint32_t code : column.codes) {
      const auto [entry, is_new] = sent.try_emplace(code, sent.size());
      AppendVarint(out_, entry->second);
      if (is_new) Put((*column.dictionary)[code]);
    }
  }
}
void Reader::One(LabelTable& labels) {
  labels = LabelTable(Get<uint32_t>());
  for (std::string& name : Get<std::vector<std::string>>()) {
    Require(labels.rows() <= in_.size(), "labels");
    const auto dictionary = std::make_shared<Dictionary>();
    std::vector<uint32_t> codes(labels.rows());
    for (uint32_t& code : codes) {
      code = static_cast<uint32_t>(in_.Varint());
      if (code == dictionary->size()) dictionary->Add(in_.String());
      Require(code < dictionary->size(), "labels");
    }
    labels.Set(std::move(name), LabelColumn{std::move(codes), dictionary});
  }
}

void Writer::One(const Shard::Listing& listing) { Put(listing.labels, listing.can_skip_rows); }
void Reader::One(Shard::Listing& listing) { Fill(listing.labels, listing.can_skip_rows); }

void Writer::One(const Samples& samples) {
  AppendVarint(out_, samples.size());
  int64_t last_ms = 0;
  for (const int64_t time_ms : samples.times_ms) Put(time_ms - std::exchange(last_ms, time_ms));
  out_.append(AsChars(std::span(samples.values)));
}
void Reader::One(Samples& samples) {
  samples.Resize(in_.Count());
  int64_t last_ms = 0;
  for (int64_t& time_ms : samples.times_ms) time_ms = last_ms = storage::CheckedTime(last_ms, Get<int64_t>());
  CopyDoubles(in_, samples.values);
}

void Writer::One(const storage::Status& status) {
  for (const storage::TierUsage& usage : status.tiers) Put(usage.samples, usage.bytes);
  Put(status.own.samples, status.own.bytes, status.times, status.user_times, status.series);
}
void Reader::One(storage::Status& status) {
  for (storage::TierUsage& usage : status.tiers) Fill(usage.samples, usage.bytes);
  Fill(status.own.samples, status.own.bytes, status.times, status.user_times, status.series);
}

}  // namespace kiln::cluster::wire

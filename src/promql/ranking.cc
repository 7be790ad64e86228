#include <absl/strings/ascii.h>
#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <compare>

#include "compute/cell_math.h"
#include "promql/aggregate.h"
#include "promql/builtins.h"
#include "promql/number_format.h"

// The functions that choose series, or put them in order.
namespace kiln::promql {
namespace {

using compute::Arithmetic;

Vector InOrder(compute::Backend& backend, const Vector& vector, std::vector<uint32_t> order) {
  Vector ranked = TakeRows(backend, vector, std::move(order));
  ranked.ranked = true;
  return ranked;
}

// Groups by their labels, and the rows of each by value. Only an instant query's answer has an order of its own.
Vector InValueOrder(compute::Backend& backend, const Vector& vector, const LabelFilter& filter, bool largest) {
  if (vector.values.steps != 1) return vector;
  const compute::HostMatrix values = backend.Download(vector.values);
  const auto rank_of = [&](uint32_t row) { return compute::RankOf(values.Row(row)[0], row, largest); };
  const Groups groups(vector.labels, filter);
  std::vector<uint32_t> order;
  order.reserve(vector.rows());
  for (const uint32_t group : LabelRows(groups.labels).SortedRows()) {
    const std::span<const uint32_t> rows = groups.grouping.RowsOf(group);
    const auto first = order.insert(order.end(), rows.begin(), rows.end());
    std::ranges::sort(first, order.end(), {}, rank_of);
  }
  return InOrder(backend, vector, std::move(order));
}

std::vector<uint32_t> RowsToKeep(const Scalar& k, size_t rows) {
  constexpr double kInt64Max = 9223372036854774784.0;
  const auto [min, max] = Extremes(k);
  std::vector<uint32_t> counts(k.size());
  if (max < 1) return counts;
  if (std::isnan(max)) FailExecution("Parameter value is NaN");
  if (min <= -0x1p63) FailExecution(fmt::format("Scalar value {} underflows int64", ShortText(min)));
  if (max >= kInt64Max) FailExecution(fmt::format("Scalar value {} overflows int64", ShortText(max)));
  std::ranges::transform(k, counts.begin(), [&](double count) {
    return static_cast<uint32_t>(std::clamp(count, 0.0, static_cast<double>(rows)));
  });
  return counts;
}

compute::Matrix KeepBest(Invocation& call, const compute::Matrix& values, bool largest) {
  const Grouping grouping = ApplyFilter(call.vectors[0].labels, call.call.grouping).GroupEqualRows();
  return call.backend.TopK(values, grouping, RowsToKeep(call.scalars[0], values.rows), largest);
}

Vector Best(Invocation& call, bool largest) {
  const Vector& input = call.vectors[0];
  const Vector chosen = WithoutAbsentRows(call.backend, {input.labels, KeepBest(call, input.values, largest)});
  return InValueOrder(call.backend, chosen, call.call.grouping, largest);
}

// The call's vector, where `mask` has values.
Vector Masked(Invocation& call, const compute::Operand& mask) {
  Vector& input = call.vectors[0];
  input.values = call.backend.Combine(Arithmetic::kIfPresent, {input.values}, mask, input.rows());
  return WithoutAbsentRows(call.backend, input);
}

// A number in [0, 1] for each row, from the hash that Prometheus takes of its labels, so that both keep the same
// series.
std::vector<double> HashShares(const LabelTable& table) {
  constexpr size_t kLongLength = 255;
  const LabelRows rows(table);
  std::vector<double> shares(table.rows());
  std::vector<Label> labels;
  std::string bytes;
  for (size_t row = 0; row < shares.size(); ++row) {
    rows.Get(row, labels);
    bytes.clear();
    for (const auto& [name, value] : labels) {
      for (const std::string_view text : {name, value}) {
        bytes.push_back(static_cast<char>(std::min(text.size(), kLongLength)));
        for (int shift = 0; text.size() >= kLongLength && shift < 24; shift += 8) {
          bytes.push_back(static_cast<char>(text.size() >> shift));
        }
        bytes.append(text);
      }
    }
    shares[row] = static_cast<double>(XXH64(bytes.data(), bytes.size(), 0)) / 0x1p64;
  }
  return shares;
}

// Removes the digits that `text` starts with, or else all that comes before a digit.
std::string_view ConsumeRun(std::string_view& text) {
  const bool digits = absl::ascii_isdigit(text[0]);
  const std::string_view run(text.begin(),
                             std::ranges::find_if(text, [&](char c) { return absl::ascii_isdigit(c) != digits; }));
  text.remove_prefix(run.size());
  return run;
}

// Runs of digits count as numbers: "gpu2" comes before "gpu10".
std::weak_ordering CompareNaturally(std::string_view left, std::string_view right) {
  while (!left.empty() && !right.empty()) {
    const bool numbers = absl::ascii_isdigit(left[0]) && absl::ascii_isdigit(right[0]);
    std::string_view a = ConsumeRun(left);
    std::string_view b = ConsumeRun(right);
    if (numbers) {
      for (std::string_view* run : {&a, &b}) run->remove_prefix(std::min(run->find_first_not_of('0'), run->size()));
      if (a.size() != b.size()) return a.size() <=> b.size();
    }
    if (a != b) return a <=> b;
  }
  return left.size() <=> right.size();
}

Vector InLabelOrder(Invocation& call, bool descending) {
  const Vector& input = call.vectors[0];
  if (input.values.steps != 1) return input;
  std::vector<uint32_t> order = LabelRows(input.labels).SortedRows();
  for (size_t i = call.strings.size(); i-- > 0;) {
    call.interrupt.Check();
    const LabelColumn column = input.labels.Column(call.strings[i]);
    std::ranges::stable_sort(order, [&](uint32_t left, uint32_t right) {
      return std::is_lt(CompareNaturally(column[left], column[right]));
    });
  }
  if (descending) std::ranges::reverse(order);
  return InOrder(call.backend, input, std::move(order));
}

}  // namespace

Vector builtins::TopK(Invocation& call) { return Best(call, true); }
Vector builtins::BottomK(Invocation& call) { return Best(call, false); }

// Among equal values, top-k keeps the first rows.
Vector builtins::LimitK(Invocation& call) {
  const compute::Matrix& values = call.vectors[0].values;
  const compute::Operand ones = {UploadRow(call.backend, Scalar(values.steps, 1))};
  return Masked(call,
                {KeepBest(call, call.backend.Combine(Arithmetic::kIfPresent, ones, {values}, values.rows), true)});
}

// A ratio r keeps the shares in [0, r), and a negative one those in [1 + r, 1].
Vector builtins::LimitRatio(Invocation& call) {
  const Scalar& ratios = call.scalars[0];
  const auto [min, max] = Extremes(ratios);
  if (std::isnan(max)) FailExecution("Ratio value is NaN");
  const auto warn = [&](double ratio, int cap) {
    call.annotations.warnings.Add(
        call.PlaceOf(0),
        fmt::format("ratio value should be between -1 and 1, got {}, capping to {}", ShortText(ratio), cap));
  };
  if (max > 1) warn(max, 1);
  if (min < -1) warn(min, -1);
  Scalar from(ratios.size());
  Scalar below(ratios.size());
  std::ranges::transform(ratios, from.begin(), [](double ratio) { return ratio < 0 ? 1 + ratio : 0; });
  std::ranges::transform(ratios, below.begin(), [](double ratio) { return ratio < 0 ? 2 : ratio; });
  compute::Backend& backend = call.backend;
  compute::Matrix kept = backend.RepeatStep(backend.Upload(HashShares(call.vectors[0].labels), 1), call.steps.count);
  kept = backend.Combine(Arithmetic::kIfGreaterOrEqual, {kept}, {UploadRow(backend, from)}, kept.rows);
  kept = backend.Combine(Arithmetic::kIfLess, {kept}, {UploadRow(backend, below)}, kept.rows);
  return Masked(call, {kept});
}

Vector builtins::Sort(Invocation& call) { return InValueOrder(call.backend, call.vectors[0], {}, false); }
Vector builtins::SortDescending(Invocation& call) { return InValueOrder(call.backend, call.vectors[0], {}, true); }
Vector builtins::SortByLabel(Invocation& call) { return InLabelOrder(call, false); }
Vector builtins::SortByLabelDescending(Invocation& call) { return InLabelOrder(call, true); }

}  // namespace kiln::promql

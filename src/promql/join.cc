#include "promql/join.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "compute/cell_math.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

using compute::Arithmetic;

// A pair's row numbers, and the label codes and classes that are derived from them.
constexpr uint64_t kBytesPerPair = 32;

// As Prometheus writes labels in these messages: the name is one of them.
std::string DescribeRow(const LabelTable& table, uint32_t row) {
  const LabelRows rows(table.Take({row}));
  std::vector<Label> labels;
  rows.Get(0, labels);
  std::string text;
  for (const auto& [name, value] : labels) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, Quoted(value));
  }
  return '{' + text + '}';
}

bool IsIdentity(std::span<const uint32_t> rows, size_t count) {
  uint32_t next = 0;
  return rows.size() == count && std::ranges::all_of(rows, [&](uint32_t row) { return row == next++; });
}

bool DropsName(const Binary& binary) { return binary.op->arithmetic || binary.returns_bool; }

// The filter that holds for the operands the other way round.
Arithmetic Mirrored(Arithmetic filter) {
  using enum Arithmetic;
  if (filter == kIfLess || filter == kIfGreater) return filter == kIfLess ? kIfGreater : kIfLess;
  if (filter == kIfLessOrEqual) return kIfGreaterOrEqual;
  return filter == kIfGreaterOrEqual ? kIfLessOrEqual : filter;
}

// `left` at the steps where a row of `right` with its signature has a value or, for kIfAbsent, where none has.
Vector Sift(compute::Backend& backend, Arithmetic op, const LabelFilter& signature, Vector left, const Vector& right) {
  const std::vector<uint32_t> signatures =
      LabelTable::ClassifyBoth(ApplyFilter(right.labels, signature), ApplyFilter(left.labels, signature)).of_row;
  const auto of_right = std::span(signatures).first(right.rows());
  const uint32_t known = of_right.empty() ? 0 : std::ranges::max(of_right) + 1;
  // A row for each signature of `right`, and an empty one for all others.
  const std::array parts = {
      backend.Aggregate(right.values, Grouping::From(of_right, known), compute::Aggregation::kGroup),
      UploadRow(backend, Scalar(left.values.steps, compute::Absent()))};
  std::vector<uint32_t> rows(signatures.begin() + std::ssize(of_right), signatures.end());
  for (uint32_t& row : rows) row = std::min(row, known);
  left.values = backend.Combine(op, {left.values}, {backend.JoinRows(parts), rows}, left.rows());
  return WithoutAbsentRows(backend, left);
}

Vector ApplySetOperator(compute::Backend& backend, const Binary& binary, const Vector& left, const Vector& right) {
  const LabelFilter& signature = binary.matching.signature;
  if (binary.op->spelling != "or") {
    return Sift(backend, binary.op->spelling == "and" ? Arithmetic::kIfPresent : Arithmetic::kIfAbsent, signature, left,
                right);
  }
  const std::array parts = {left, Sift(backend, Arithmetic::kIfAbsent, signature, right, left)};
  return parts[1].rows() == 0 ? left : MergeEqualRows(backend, Concatenate(backend, parts));
}

// Each side is called by its role: a one-to-one match is many-to-one from left to right, with a further check.
class Joiner {
 public:
  Joiner(compute::Backend& backend, const Binary& binary, Vector left, Vector right)
      : backend_(backend),
        binary_(binary),
        matching_(binary.matching),
        one_on_left_(matching_.cardinality == Cardinality::kOneToMany),
        one_(std::move(left)),
        many_(std::move(right)) {
    if (!one_on_left_) std::swap(one_, many_);
  }

  Vector Run(const HostBudget& budget) {
    if (one_.rows() == 0) return one_;
    if (many_.rows() == 0) return many_;
    NumberSignatures();
    if (one_signatures_ < one_.rows()) {
      SettleOneSide();
      NumberSignatures();
    }
    PairRows(budget);
    Vector result{ResultLabels(), CombinePairs(OperationOf(binary_)), many_.ranked};
    if (!ResultsMayCollide()) return result;
    const auto fail = [this](uint32_t earlier, uint32_t later) { FailCollision(earlier, later); };
    if (binary_.op->arithmetic) return MergeEqualRows(backend_, result, fail);
    // A match is ambiguous even where the comparison then drops it.
    const LabelTable matches = IsOneToOne() ? Signatures(many_).Take(many_rows_) : result.labels;
    MergeEqualRows(backend_, {matches, CombinePairs(Arithmetic::kIfPresent)}, fail);
    return MergeEqualRows(backend_, result);
  }

 private:
  bool IsOneToOne() const { return matching_.cardinality == Cardinality::kOneToOne; }
  LabelTable Signatures(const Vector& side) const { return ApplyFilter(side.labels, matching_.signature); }
  std::span<const uint32_t> SignaturesOfOne() const { return std::span(signatures_).first(one_.rows()); }
  std::span<const uint32_t> SignaturesOfMany() const { return std::span(signatures_).subspan(one_.rows()); }

  // The "one" side goes first, so that its signatures get the lowest numbers.
  void NumberSignatures() {
    signatures_ = LabelTable::ClassifyBoth(Signatures(one_), Signatures(many_)).of_row;
    one_signatures_ = one_.rows() == 0 ? 0 : std::ranges::max(SignaturesOfOne()) + 1;
  }

  // Rows of the "one" side may share a signature if they take turns, as when a pod is replaced. Those that also agree
  // in the included labels become one row, which keeps the number of pairs down.
  void SettleOneSide() {
    // Prometheus does not look at a step where either side is empty.
    const Grouping everything = LabelTable(many_.rows()).GroupEqualRows();
    const compute::Matrix counts = backend_.Aggregate(many_.values, everything, compute::Aggregation::kCount);
    one_.values = backend_.Combine(Arithmetic::kIfPresent, {one_.values}, {counts}, one_.rows());
    one_ = WithoutAbsentRows(backend_, one_);

    const auto fail = [this](uint32_t earlier, uint32_t later) { FailDuplicate(earlier, later); };
    Vector needed{Signatures(one_), one_.values};
    Vector merged = MergeEqualRows(backend_, needed, fail);
    if (!matching_.included.empty()) {
      for (const std::string& name : matching_.included) needed.labels.SetFrom(one_.labels, name);
      merged = MergeEqualRows(backend_, needed, fail);
    }
    one_ = std::move(merged);
  }

  void PairRows(const HostBudget& budget) {
    const Grouping candidates = Grouping::From(SignaturesOfOne(), one_signatures_);
    const std::span<const uint32_t> signatures = SignaturesOfMany();
    uint64_t pairs = 0;
    for (const uint32_t signature : signatures) {
      if (signature < one_signatures_) pairs += candidates.RowsOf(signature).size();
    }
    budget.Check(pairs * kBytesPerPair, "matching the two vectors");
    one_rows_.reserve(pairs);
    many_rows_.reserve(pairs);
    for (uint32_t row = 0; row < signatures.size(); ++row) {
      if (signatures[row] >= one_signatures_) continue;
      for (const uint32_t candidate : candidates.RowsOf(signatures[row])) {
        one_rows_.push_back(candidate);
        many_rows_.push_back(row);
      }
    }
  }

  LabelTable ResultLabels() const {
    LabelTable labels = DropsName(binary_) ? many_.labels.Drop(MetadataLabels()) : many_.labels;
    const auto& [names, excludes] = matching_.signature;
    if (IsOneToOne()) labels = excludes ? labels.Drop(names) : labels.Keep(names);
    // In a long sum every row matches at each term, and a Take for each would make reading the labels quadratic.
    if (!IsIdentity(many_rows_, many_.rows())) labels = labels.Take(many_rows_);
    if (matching_.included.empty()) return labels;
    const LabelTable included = one_.labels.Keep(matching_.included).Take(one_rows_);
    for (const std::string& name : matching_.included) labels.SetFrom(included, name);
    return binary_.returns_bool ? labels.Drop(MetadataLabels()) : labels;
  }

  compute::Matrix CombinePairs(Arithmetic op) {
    const compute::Operand one{one_.values, one_rows_};
    const compute::Operand many{many_.values, many_rows_};
    return backend_.Combine(op, one_on_left_ ? one : many, one_on_left_ ? many : one, many_rows_.size());
  }

  bool ResultsMayCollide() const {
    if (!matching_.included.empty() || MetadataVaries(many_.labels)) return true;
    if (!IsOneToOne()) return false;
    std::vector<uint32_t> matches(one_.rows());
    return std::ranges::any_of(one_rows_, [&](uint32_t row) { return ++matches[row] > 1; });
  }

  [[noreturn]] void FailDuplicate(uint32_t earlier_row, uint32_t later_row) const {
    FailExecution(
        fmt::format("found duplicate series for the match group {} on the {} hand-side of the operation: "
                    "[{}, {}];many-to-many matching not allowed: matching labels must be unique on one side",
                    DescribeRow(Signatures(one_), later_row), one_on_left_ ? "left" : "right",
                    DescribeRow(one_.labels, later_row), DescribeRow(one_.labels, earlier_row)));
  }

  [[noreturn]] void FailCollision(uint32_t earlier_pair, uint32_t later_pair) const {
    if (one_rows_[earlier_pair] != one_rows_[later_pair]) FailSameLabels();
    FailExecution(IsOneToOne()
                      ? "multiple matches for labels: many-to-one matching must be explicit (group_left/group_right)"
                      : "multiple matches for labels: grouping labels must ensure unique matches");
  }

  compute::Backend& backend_;
  const Binary& binary_;
  const VectorMatching& matching_;
  bool one_on_left_;
  Vector one_;
  Vector many_;

  std::vector<uint32_t> signatures_;  // A number for each row of `one_`, then of `many_`.
  uint32_t one_signatures_ = 0;       // The numbers below this are those of `one_`.
  std::vector<uint32_t> one_rows_;    // For each row of the result, the rows that it comes from.
  std::vector<uint32_t> many_rows_;
};

}  // namespace

Arithmetic OperationOf(const Binary& binary) {
  if (binary.op->arithmetic) return *binary.op->arithmetic;
  return binary.returns_bool ? *binary.op->comparison : compute::FilterOf(*binary.op->comparison);
}

Vector Join(const Context& context, const Binary& binary, Vector left, Vector right) {
  if (binary.op->IsSet()) return ApplySetOperator(context.backend, binary, left, right);
  return Joiner(context.backend, binary, std::move(left), std::move(right)).Run(context.budget);
}

Vector CombineWithScalar(compute::Backend& backend, const Binary& binary, Vector vector, const Scalar& scalar) {
  compute::Operand left{vector.values};
  compute::Operand right{UploadRow(backend, scalar)};
  Arithmetic op = OperationOf(binary);
  if (binary.left->type == ValueType::kScalar) {
    // A filter keeps the vector's value, on whichever side that stands.
    if (DropsName(binary)) {
      std::swap(left, right);
    } else {
      op = Mirrored(op);
    }
  }
  vector.values = backend.Combine(op, left, right, vector.rows());
  return DropsName(binary) ? DropName(backend, std::move(vector)) : WithoutAbsentRows(backend, vector);
}

}  // namespace kiln::promql

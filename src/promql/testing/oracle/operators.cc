#include <fmt/format.h>

#include <unordered_set>

#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

// With the name among the labels, as Prometheus's messages have it.
std::string Braced(const LabelSet& labels) {
  std::string text;
  for (const auto& [name, value] : labels) text += fmt::format("{}{}=\"{}\"", text.empty() ? "" : ", ", name, value);
  return '{' + text + '}';
}

class Operation {
 public:
  Operation(Evaluator& evaluator, const Binary& binary)
      : evaluator_(evaluator),
        binary_(binary),
        op_(binary.op->spelling),
        is_comparison_(op_.find_first_of("=<>") != std::string_view::npos),
        filters_(is_comparison_ && !binary.returns_bool),
        nameless_(evaluator, DropName),
        signature_(evaluator, [&binary](LabelSet& labels) { KeepCounted(labels, binary.matching.signature); }) {}

  void Run(const Instant& left, const Instant& right, Instant& out) {
    const bool left_is_scalar = binary_.left->type == ValueType::kScalar;
    if (left_is_scalar || binary_.right->type == ValueType::kScalar) {
      for (const auto& [labels, cell, is_tied] : (left_is_scalar ? right : left).elements) {
        Emit(filters_ ? labels : nameless_(labels), left_is_scalar ? ScalarOf(left) : cell,
             left_is_scalar ? cell : ScalarOf(right), cell, out);
      }
    } else if (op_ == "and" || op_ == "unless") {
      KeepIf(left, right, op_ == "and", out);
    } else if (op_ == "or") {
      out.elements = left.elements;
      KeepIf(right, left, false, out);
    } else if (!left.elements.empty() && !right.elements.empty()) {
      Join(left, right, out);
    }
  }

 private:
  // `kept` is the value that passes a filter.
  void Emit(Labels labels, Cell left, Cell right, Cell kept, Instant& out) const {
    const Cell result = Calculate(op_, left, right);
    if (filters_ && !result.IsExact()) out.certainty = Certainty::kOpen;
    if (!filters_ || result.value == 1) out.elements.push_back({labels, filters_ ? kept : result});
  }

  void KeepIf(const Instant& candidates, const Instant& others, bool matched, Instant& out) {
    std::unordered_set<Labels> signatures;
    for (const Element& other : others.elements) signatures.insert(signature_(other.labels));
    for (const Element& candidate : candidates.elements) {
      if (signatures.contains(signature_(candidate.labels)) == matched) out.elements.push_back(candidate);
    }
  }

  void Join(const Instant& left, const Instant& right, Instant& out) {
    const bool one_is_left = binary_.matching.cardinality == Cardinality::kOneToMany;
    std::unordered_map<Labels, const Element*> ones;
    for (const Element& one : (one_is_left ? left : right).elements) {
      const auto [earlier, is_new] = ones.emplace(signature_(one.labels), &one);
      if (is_new) continue;
      Fail(
          fmt::format("found duplicate series for the match group {} on the {} hand-side of the operation: [{}, {}];"
                      "many-to-many matching not allowed: matching labels must be unique on one side",
                      Braced(*earlier->first), one_is_left ? "left" : "right", Braced(*one.labels),
                      Braced(*earlier->second->labels)));
    }
    const bool is_one_to_one = binary_.matching.cardinality == Cardinality::kOneToOne;
    std::set<std::pair<Labels, Labels>> matches;
    for (const Element& many : (one_is_left ? right : left).elements) {
      const auto found = ones.find(signature_(many.labels));
      if (found == ones.end()) continue;
      const Element& one = *found->second;
      const Labels labels = JoinedLabels(many.labels, one.labels);
      if (!matches.emplace(found->first, is_one_to_one ? nullptr : labels).second) {
        Fail(is_one_to_one
                 ? "multiple matches for labels: many-to-one matching must be explicit (group_left/group_right)"
                 : "multiple matches for labels: grouping labels must ensure unique matches");
      }
      const Cell left_cell = one_is_left ? one.cell : many.cell;
      Emit(labels, left_cell, one_is_left ? many.cell : one.cell, left_cell, out);
    }
  }

  Labels JoinedLabels(Labels many, Labels one) {
    Labels& joined = joined_[{many, one}];
    if (joined != nullptr) return joined;
    const VectorMatching& matching = binary_.matching;
    LabelSet labels = *many;
    if (!is_comparison_) DropName(labels);
    if (matching.cardinality == Cardinality::kOneToOne) {
      if (!matching.signature.excludes) KeepCounted(labels, matching.signature);
      for (const std::string& name : matching.signature.names) {
        if (matching.signature.excludes) labels.erase(name);
      }
    }
    for (const std::string& name : matching.included) SetLabel(labels, name, ValueOf(*one, name));
    if (binary_.returns_bool) DropName(labels);
    return joined = evaluator_.Intern(std::move(labels));
  }

  Evaluator& evaluator_;
  const Binary& binary_;
  std::string_view op_;
  bool is_comparison_;
  bool filters_;
  Relabeling nameless_;
  Relabeling signature_;
  std::map<std::pair<Labels, Labels>, Labels> joined_;
};

}  // namespace

Steps EvaluateBinary(Evaluator& evaluator, const Binary& binary, Times times) {
  if (binary.fill) FailUnsupported(binary.fill->place, binary.fill->keyword);
  if (binary.op->spelling == "</" || binary.op->spelling == ">/") FailUnsupported(binary.op_place, "trimming");
  const Steps operands[] = {evaluator.Evaluate(*binary.left, times), evaluator.Evaluate(*binary.right, times)};
  Steps result = StepsAfter(operands, times.size());
  Operation operation(evaluator, binary);
  for (size_t step = 0; step < times.size(); ++step) operation.Run(operands[0][step], operands[1][step], result[step]);
  return result;
}

}  // namespace kiln::promql::oracle

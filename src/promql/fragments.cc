#include "promql/fragments.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "promql/builtins.h"

namespace kiln::promql {
namespace {

// What is known of a value on the stack before the query runs.
struct Locality {
  enum class Site : uint8_t {
    kEverywhere,  // A scalar that reads no data.
    kSharded,     // A vector whose rows each lie in the shard that their labels belong to.
    kCentral,
  };

  Site site = Site::kCentral;
  uint32_t begin = 0;  // Its first operation.
  uint32_t end = 0;
  uint32_t steps = 1;
  bool has_one_name = false;  // Then no two rows have one signature.

  bool is_sharded() const { return site == Site::kSharded; }
};

using Site = Locality::Site;
using Operands = std::span<const Locality>;

template <typename... Builtins>
bool IsAnyOf(const Call& call, Builtins... builtins) {
  const auto* called = std::get_if<Vector (*)(Invocation&)>(&call.function->evaluation);
  return called != nullptr && ((*called == builtins) || ...);
}

bool WorksRowByRow(const Call& call) {
  return std::holds_alternative<compute::CellFunction>(call.function->evaluation) ||
         std::holds_alternative<compute::Arithmetic>(call.function->evaluation) ||
         IsAnyOf(call, builtins::Clamp, builtins::Timestamp, builtins::LimitRatio);
}

std::optional<Fragment::Kind> ReductionOf(const Call& call) {
  if (IsAnyOf(call, builtins::TopK, builtins::BottomK, builtins::LimitK)) return Fragment::Kind::kBest;
  if (IsAnyOf(call, builtins::Variance, builtins::Deviation)) return Fragment::Kind::kMoments;
  if (IsAnyOf(call, builtins::CountValues)) return Fragment::Kind::kValueCounts;
  return std::nullopt;
}

bool AreEverywhere(Operands operands) {
  return std::ranges::all_of(operands, [](const Locality& one) { return one.site == Site::kEverywhere; });
}

// The only vector among `operands`, if it is sharded and every shard has the others.
const Locality* OnlySharded(Operands operands) {
  const auto sharded = std::ranges::find_if(operands, &Locality::is_sharded);
  if (sharded == operands.end()) return nullptr;
  return AreEverywhere({operands.begin(), sharded}) && AreEverywhere({sharded + 1, operands.end()}) ? &*sharded
                                                                                                    : nullptr;
}

class FragmentFinder {
 public:
  explicit FragmentFinder(const std::function<bool(size_t)>& is_sharded) : is_sharded_(is_sharded) {}

  std::vector<Fragment> Run(const Plan& plan) {
    std::vector<Locality> stack;
    for (const Operation& operation : plan.operations) {
      const size_t count = std::visit([](const auto& op) { return OperandCount(op); }, operation);
      KILN_CHECK(count <= stack.size());
      const Operands operands = std::span(stack).last(count);
      begin_ = operands.empty() ? end_ : operands.front().begin;
      ++end_;
      Locality result = std::visit([&](const auto& op) { return this->Locate(op, operands); }, operation);
      result.begin = begin_;
      result.end = end_;
      stack.resize(stack.size() - count);
      stack.push_back(result);
    }
    Gather(stack);
    std::ranges::sort(fragments_, {}, &Fragment::begin);
    return std::move(fragments_);
  }

 private:
  static size_t OperandCount(const NumberOp& /*op*/) { return 0; }
  static size_t OperandCount(const NegateOp& /*op*/) { return 1; }
  static size_t OperandCount(const BinaryOp& /*op*/) { return 2; }
  static size_t OperandCount(const AggregateOp& /*op*/) { return 1; }
  static size_t OperandCount(const CallOp& op) { return op.operands; }
  static size_t OperandCount(const ScanOp& op) {
    return (op.call == nullptr ? 0 : op.call->arguments.size() - 1) + (op.subquery && op.subquery->count > 0 ? 1 : 0);
  }

  // The present operation needs its operands whole.
  Locality Gather(Operands operands, Fragment::Kind kind = Fragment::Kind::kRows) {
    for (const Locality& one : operands) {
      if (one.is_sharded()) fragments_.push_back({kind, one.begin, one.end, one.steps});
    }
    return {};
  }

  // The present operation ends a fragment.
  Locality Reduce(Fragment::Kind kind, const Locality& input) {
    fragments_.push_back({kind, begin_, end_, input.steps, input.begin});
    return {};
  }

  static Locality Locate(const NumberOp& /*op*/, Operands /*operands*/) { return {Site::kEverywhere}; }
  static Locality Locate(const NegateOp& /*op*/, Operands operands) { return operands[0]; }

  Locality Locate(const AggregateOp& /*op*/, Operands operands) {
    return operands[0].is_sharded() ? Reduce(Fragment::Kind::kAggregate, operands[0]) : Locality();
  }

  Locality Locate(const BinaryOp& op, Operands operands) {
    if (AreEverywhere(operands)) return operands[0];
    if (const Locality* vector = OnlySharded(operands)) return *vector;
    const auto& [signature, cardinality, included] = op.binary->matching;
    if (!std::ranges::all_of(operands, &Locality::is_sharded) || !signature.excludes || !signature.names.empty()) {
      return Gather(operands);
    }
    Locality result = operands[0];
    if (op.binary->op->IsSet()) {
      result.has_one_name &= op.binary->op->spelling != "or";
      return result;
    }
    // Whether duplicates on the right are an error depends on the left side's rows in all shards.
    return cardinality == Cardinality::kOneToOne && operands[1].has_one_name ? result : Gather(operands);
  }

  Locality Locate(const CallOp& op, Operands operands) {
    const Call& call = *op.call;
    if (call.function->Has(Function::kReturnsScalar) && AreEverywhere(operands)) return {Site::kEverywhere};
    if (IsAnyOf(call, builtins::Absent)) return Gather(operands, Fragment::Kind::kPresence);
    const Locality* vector = OnlySharded(operands);
    if (vector == nullptr) return Gather(operands);
    if (WorksRowByRow(call)) return *vector;
    const std::optional<Fragment::Kind> reduction = ReductionOf(call);
    return reduction ? Reduce(*reduction, *vector) : Gather(operands);
  }

  Locality Locate(const ScanOp& op, Operands operands) {
    const Locality* subquery = OnlySharded(operands);
    if (op.subquery ? subquery == nullptr : !AreEverywhere(operands) || !is_sharded_(op.request.selection)) {
      return Gather(operands);
    }
    const Locality result = {
        .site = Site::kSharded,
        .steps = op.steps.count,
        .has_one_name = op.DropsName() || (op.subquery ? subquery->has_one_name : op.metric.has_value())};
    return op.aggregate ? Reduce(Fragment::Kind::kAggregate, result) : result;
  }

  const std::function<bool(size_t)>& is_sharded_;
  // The operations that make the present one's result.
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  std::vector<Fragment> fragments_;
};

}  // namespace

std::vector<Fragment> FindFragments(const Plan& plan, const std::function<bool(size_t)>& is_sharded) {
  return FragmentFinder(is_sharded).Run(plan);
}

const AggregateOp* AggregateOf(const Operation& operation) {
  const auto* scan = std::get_if<ScanOp>(&operation);
  return scan != nullptr && scan->aggregate ? &*scan->aggregate : std::get_if<AggregateOp>(&operation);
}

uint64_t ShapeOf(const Plan& plan) {
  constexpr uint64_t kMultiplier = 0x100000001b3;
  uint64_t shape = plan.selections.size();
  for (const Operation& operation : plan.operations) {
    shape = shape * kMultiplier + 2 * operation.index() + (AggregateOf(operation) != nullptr ? 1 : 0);
  }
  return shape;
}

}  // namespace kiln::promql

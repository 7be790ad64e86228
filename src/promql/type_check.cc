#include "promql/type_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/limits.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

bool IsScalarOrVector(const Expr& expr) { return expr.type == ValueType::kScalar || expr.type == ValueType::kVector; }

class TypeChecker {
 public:
  explicit TypeChecker(Expr& expr) : expr_(expr) {}

  ValueType operator()(const Number&) { return ValueType::kScalar; }
  ValueType operator()(const String&) { return ValueType::kString; }
  ValueType operator()(const Selector& selector) {
    return selector.range ? ValueType::kRangeVector : ValueType::kVector;
  }

  ValueType operator()(const Subquery& subquery) {
    AddOperand(*subquery.operand);
    if (subquery.operand->type != ValueType::kVector) {
      Fail(fmt::format("subquery is only allowed on instant vector, got {} instead", TypeName(subquery.operand->type)));
    }
    return ValueType::kRangeVector;
  }

  ValueType operator()(const Unary& unary) {
    AddOperand(*unary.operand);
    if (!IsScalarOrVector(*unary.operand)) {
      Fail(fmt::format("unary expression only allowed on expressions of type scalar or instant vector, got \"{}\"",
                       TypeName(unary.operand->type)));
    }
    return unary.operand->type;
  }

  ValueType operator()(const Call& call) {
    const Function& function = *call.function;
    CheckArgumentCount(function, call.arguments.size());
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Expr& argument = *call.arguments[i];
      CheckArgumentType(function, i, argument);
      if (i != 1 || !function.Has(Function::kTakesLabelSelector)) {
        AddOperand(argument);
      } else if (!std::holds_alternative<Selector>(argument.node)) {
        FailParse(argument.place, "expected label selectors only");
      }
    }
    return function.ReturnType();
  }

  ValueType operator()(const Binary& binary) {
    for (const Expr* operand : {binary.left.get(), binary.right.get()}) {
      AddOperand(*operand);
      if (!IsScalarOrVector(*operand)) {
        FailParse(operand->place, "binary expression must contain only scalar and instant vector types");
      }
    }
    const int vectors = (binary.left->type == ValueType::kVector) + (binary.right->type == ValueType::kVector);
    CheckModifiers(binary, vectors);
    return vectors == 0 ? ValueType::kScalar : ValueType::kVector;
  }

 private:
  [[noreturn]] void Fail(std::string_view message) const { FailParse(expr_.place, message); }

  void AddOperand(const Expr& operand) {
    CheckSelective(operand);
    if (const uint64_t max = LimitOf(Limit::kQueryChain); operand.height > max) {
      Fail(fmt::format("expression chains too many operations: the limit is {}; {}", max,
                       NoteRefusal(Limit::kQueryChain)));
    }
    expr_.height = std::max(expr_.height, operand.height + 1);
  }

  void CheckArgumentCount(const Function& function, size_t count) const {
    const size_t least = function.ArgumentsMin();
    const size_t most = function.ArgumentsMax();
    if (count >= least && count <= most) return;
    if (function.Has(Function::kAggregator)) {
      if (count == 0) Fail("no arguments for aggregate expression provided");
      Fail(fmt::format("wrong number of arguments for aggregate expression provided, expected {}, got {}", least,
                       count));
    }
    const std::string_view bound = least == most ? "" : count < least ? "at least " : "at most ";
    Fail(fmt::format("expected {}{} argument(s) in call to \"{}\", got {}", bound, count < least ? least : most,
                     function.name, count));
  }

  static void CheckArgumentType(const Function& function, size_t index, const Expr& argument) {
    const ValueType expected = function.ArgumentType(index);
    if (argument.type == expected) return;
    std::string context = fmt::format("call to function \"{}\"", function.name);
    if (function.Has(Function::kAggregator)) {
      context = expected == ValueType::kVector ? "aggregation expression" : "aggregation parameter";
    }
    FailParse(argument.place,
              fmt::format("expected type {} in {}, got {}", TypeName(expected), context, TypeName(argument.type)));
  }

  void CheckModifiers(const Binary& binary, int vectors) const {
    const BinaryOperator& op = *binary.op;
    const VectorMatching& matching = binary.matching;
    if (binary.returns_bool && !op.IsComparison()) {
      FailParse(binary.op_place, "bool modifier can only be used on comparison operators");
    }
    if (op.IsComparison() && vectors == 0 && !binary.returns_bool) {
      FailParse(binary.op_place, "comparisons between scalars must use BOOL modifier");
    }
    for (const std::string& name : matching.included) {
      if (matching.signature.excludes || !std::ranges::binary_search(matching.signature.names, name)) continue;
      FailParse(binary.op_place, fmt::format("label {} must not occur in ON and GROUP clause at once", Quoted(name)));
    }
    if (vectors < 2) {
      if (!matching.signature.names.empty()) Fail("vector matching only allowed between instant vectors");
      if (binary.fill) Fail("filling in missing series only allowed between instant vectors");
      if (op.IsSet()) Fail(fmt::format("set operator \"{}\" not allowed in binary scalar expression", op.spelling));
    }
    if (op.IsSet()) {
      if (matching.cardinality != Cardinality::kOneToOne) {
        Fail(fmt::format("no grouping allowed for \"{}\" operation", op.spelling));
      }
      if (binary.fill) Fail("filling in missing series not allowed for set operators");
    }
  }

  Expr& expr_;
};

}  // namespace

ExprPtr MakeExpr(Place place, Expr::Node&& node) {
  auto expr = std::make_unique<Expr>(Expr{.place = place, .node = std::move(node)});
  expr->type = std::visit(TypeChecker(*expr), expr->node);
  return expr;
}

void CheckSelective(const Expr& expr) {
  const auto* selector = std::get_if<Selector>(&expr.node);
  if (selector && std::ranges::all_of(selector->matchers, [](const Matcher& m) { return m.Matches(""); })) {
    FailParse(expr.place, "vector selector must contain at least one non-empty matcher");
  }
}

}  // namespace kiln::promql

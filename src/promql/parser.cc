#include "promql/parser.h"

#include "promql/clauses.h"
#include "promql/lexer.h"
#include "promql/text.h"
#include "promql/type_check.h"

namespace kiln::promql {
namespace {

// Recursive descent, with precedence climbing for operators. Every cycle of calls passes through ParseBinary.
class Parser {
 public:
  Parser(std::string_view text, const Features& features) : tokens_(text), features_(features) {}

  ExprPtr ParseQuery() {
    if (tokens_.Peek().kind == TokenKind::kEnd) FailParse(Place(), "no expression found in input");
    ExprPtr expr = ParseBinary(Precedence::kOr);
    if (tokens_.Peek().kind != TokenKind::kEnd) tokens_.FailUnexpected();
    CheckSelective(*expr);
    return expr;
  }

 private:
  ExprPtr ParseBinary(Precedence loosest) {
    const TokenStream::Level level(tokens_);
    const Place place = tokens_.Peek().place;
    ExprPtr left = tokens_.Peek().Is("-") || tokens_.Peek().Is("+") ? ParseUnary() : ParsePostfix();
    while (const BinaryOperator* op = FindOperator(tokens_.Peek(), loosest)) {
      Binary binary{.op = op, .op_place = tokens_.Next().place, .left = std::move(left)};
      ParseBinaryModifiers(tokens_, binary);
      binary.right = ParseBinary(op->RightPrecedence());
      left = MakeExpr(place, std::move(binary));
    }
    return left;
  }

  ExprPtr ParseUnary() {
    const Token& sign = tokens_.Next();
    return MakeExpr(sign.place, Unary{sign.Is("-"), ParseBinary(Precedence::kPower)});
  }

  ExprPtr ParsePostfix() {
    ExprPtr expr = ParsePrimary();
    while (true) {
      if (tokens_.Peek().Is("[")) {
        expr = ParseBrackets(std::move(expr));
      } else if (!ParseTimeModifier(tokens_, *expr)) {
        return expr;
      }
    }
  }

  ExprPtr ParseBrackets(ExprPtr operand) {
    constexpr std::string_view kContext = "subquery or range selector";
    const Place place = operand->place;
    const Place bracket = tokens_.Next().place;
    Duration range = ParsePositiveDuration();
    if (tokens_.Accept(":")) {
      Subquery subquery{bracket, std::move(operand), std::move(range)};
      if (!tokens_.Peek().Is("]")) subquery.step = ParsePositiveDuration();
      tokens_.Expect("]", kContext);
      return MakeExpr(place, std::move(subquery));
    }
    tokens_.Expect("]", kContext, R"(":" or "]")");
    auto* selector = operand->parenthesized ? nullptr : std::get_if<Selector>(&operand->node);
    if (!selector || selector->range) FailParse(bracket, "ranges only allowed for vector selectors");
    if (selector->time.offset) FailParse(bracket, "no offset modifiers allowed before range");
    if (selector->time.at) FailParse(bracket, "no @ modifiers allowed before range");
    selector->range = std::move(range);
    return MakeExpr(place, std::move(operand->node));
  }

  Duration ParsePositiveDuration() {
    Duration duration = Duration::Parse(tokens_);
    if (duration.IsConstant()) duration.ResolvePositiveMs({});
    return duration;
  }

  ExprPtr ParsePrimary() {
    const Token& token = tokens_.Peek();
    if (token.IsNumeric()) return MakeExpr(token.place, Number{tokens_.Next().number});
    if (token.kind == TokenKind::kString) return MakeExpr(token.place, String{tokens_.Next().string});
    if (tokens_.Accept("(")) {
      ExprPtr expr = ParseBinary(Precedence::kOr);
      tokens_.Expect(")", {});
      expr->parenthesized = true;
      return expr;
    }
    if (!AtSelector(tokens_)) tokens_.FailUnexpected();
    if (const Function* function = CalledFunction()) return ParseCall(*function);
    return MakeExpr(token.place, Selector{ParseMatchers(tokens_)});
  }

  // Null unless a call starts here: by itself, a function's name is a metric's.
  const Function* CalledFunction() const {
    const Token& name = tokens_.Peek();
    const Token& next = tokens_.Peek(1);
    if (name.kind != TokenKind::kWord || !(next.Is("(") || next.Is("by") || next.Is("without"))) return nullptr;
    const Function* function = FindFunction(name.text);
    if (!next.Is("(")) return function && function->Has(Function::kAggregator) ? function : nullptr;
    if (!function) FailParse(name.place, "unknown function with name " + Quoted(name.text));
    return function;
  }

  ExprPtr ParseCall(const Function& function) {
    const bool aggregates = function.Has(Function::kAggregator);
    const std::string_view context = aggregates ? "aggregation" : "function call";
    const Place place = tokens_.Next().place;
    if (function.Has(Function::kExperimental) && !features_.experimental_functions) {
      FailParse(place, (aggregates ? std::string(function.name) + "() is experimental and must be enabled with"
                                   : "function " + Quoted(function.name) + " is not enabled; it needs") +
                           " --enable-feature=promql-experimental-functions");
    }
    std::optional<LabelFilter> grouping = ParseGrouping(tokens_);
    std::vector<ExprPtr> arguments;
    tokens_.Expect("(", context);
    while (!tokens_.Peek().Is(")")) {
      arguments.push_back(ParseBinary(Precedence::kOr));
      const Place comma = tokens_.Peek().place;
      if (!tokens_.Accept(",")) break;
      if (tokens_.Peek().Is(")")) FailParse(comma, "trailing commas not allowed in function call args");
    }
    tokens_.Expect(")", context, R"x("," or ")")x");
    if (aggregates && !grouping) grouping = ParseGrouping(tokens_);
    return MakeExpr(place, Call{&function, std::move(arguments), std::move(grouping).value_or(LabelFilter())});
  }

  TokenStream tokens_;
  Features features_;
};

}  // namespace

ExprPtr Parse(std::string_view text, const Features& features) { return Parser(text, features).ParseQuery(); }

}  // namespace kiln::promql

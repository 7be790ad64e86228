#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <compare>

#include "rules/templates/format.h"
#include "rules/templates/functions.h"
#include "rules/templates/unicode.h"

namespace kiln::rules::templates {
namespace {

template <typename T>
bool BothAre(const Value& left, const Value& right) {
  return std::holds_alternative<T>(left) && std::holds_alternative<T>(right);
}

std::partial_ordering Compare(const Value& left, const Value& right) {
  if (BothAre<int64_t>(left, right)) return std::get<int64_t>(left) <=> std::get<int64_t>(right);
  if (BothAre<double>(left, right)) return std::get<double>(left) <=> std::get<double>(right);
  if (BothAre<std::string>(left, right)) return std::get<std::string>(left) <=> std::get<std::string>(right);
  Fail(fmt::format("incompatible types for comparison: {} and {}", TypeName(left), TypeName(right)));
}

bool Equal(const Value& left, const Value& right) {
  if (std::holds_alternative<Nil>(left) || std::holds_alternative<Nil>(right)) return BothAre<Nil>(left, right);
  if (BothAre<bool>(left, right)) return std::get<bool>(left) == std::get<bool>(right);
  return std::is_eq(Compare(left, right));
}

Value EqualsAny(const Call& call) {
  return std::ranges::any_of(call.arguments.subspan(1), [&](const Value& other) { return Equal(call[0], other); });
}

size_t LengthOf(const Value& value) {
  const Collection* const collection = AsCollection(value);
  if (collection != nullptr && !collection->is_struct()) return collection->items.size();
  if (!std::holds_alternative<std::string>(value)) FailType("a string, a list or a map", value);
  return StringOf(value).size();
}

size_t PositionOf(const Value& index, size_t end) {
  const int64_t position = IntegerOf(index);
  if (position < 0 || static_cast<size_t>(position) >= end) Fail(fmt::format("index out of range: {}", position));
  return position;
}

Value ItemOf(const Value& whole, const Value& index) {
  const Collection* const collection = AsCollection(whole);
  if (collection != nullptr && collection->is_map()) return collection->Get(StringOf(index));
  const size_t position = PositionOf(index, LengthOf(whole));
  if (collection != nullptr) return collection->items[position].value;
  return int64_t{static_cast<uint8_t>(StringOf(whole)[position])};
}

Value Index(const Call& call) {
  Value item = call[0];
  for (const Value& index : call.arguments.subspan(1)) item = ItemOf(item, index);
  return item;
}

Value Slice(const Call& call) {
  const size_t length = LengthOf(call[0]);
  const size_t end = call.arguments.size() > 2 ? PositionOf(call[2], length + 1) : length;
  const size_t begin = call.arguments.size() > 1 ? PositionOf(call[1], end + 1) : 0;
  const Collection* const list = AsCollection(call[0]);
  if (list == nullptr || list->is_map()) return call.String(0).substr(begin, end - begin);
  return MakeCollection(list->kind, {list->items.begin() + begin, list->items.begin() + end});
}

Value EscapeHtml(const Call& call) {
  return absl::StrReplaceAll(Sprint(call.arguments), {{"&", "&amp;"},
                                                      {"<", "&lt;"},
                                                      {">", "&gt;"},
                                                      {"'", "&#39;"},
                                                      {"\"", "&#34;"},
                                                      {std::string_view("\0", 1), "\xef\xbf\xbd"}});
}

Value EscapeJavaScript(const Call& call) {
  const std::string text = Sprint(call.arguments);
  std::string escaped;
  for (std::string_view rest = text; !rest.empty();) {
    const char* const begin = rest.data();
    const uint32_t character = TakeCharacter(rest);
    if (*begin == '\\' || *begin == '\'' || *begin == '"') escaped += '\\';
    if (!IsPrintable(character) || std::string_view("<>&=").find(*begin) != std::string_view::npos) {
      escaped += fmt::format("\\u{:04X}", character);
    } else {
      escaped.append(begin, rest.data());
    }
  }
  return escaped;
}

constexpr size_t kAny = Function::kAny;

// Go defines `gt` and `ge` by negation, so they are true of a NaN.
constexpr auto kFunctions = std::to_array<Function>({
    {"and", 1, kAny, nullptr},
    {"or", 1, kAny, nullptr},
    {"not", 1, 1, [](const Call& call) -> Value { return !IsTrue(call[0]); }},
    {"eq", 2, kAny, EqualsAny},
    {"ne", 2, 2, [](const Call& call) -> Value { return !Equal(call[0], call[1]); }},
    {"lt", 2, 2, [](const Call& call) -> Value { return std::is_lt(Compare(call[0], call[1])); }},
    {"le", 2, 2, [](const Call& call) -> Value { return std::is_lteq(Compare(call[0], call[1])); }},
    {"gt", 2, 2, [](const Call& call) -> Value { return !std::is_lteq(Compare(call[0], call[1])); }},
    {"ge", 2, 2, [](const Call& call) -> Value { return !std::is_lt(Compare(call[0], call[1])); }},
    {"len", 1, 1, [](const Call& call) -> Value { return static_cast<int64_t>(LengthOf(call[0])); }},
    {"index", 1, kAny, Index},
    {"slice", 1, 3, Slice},
    {"call", 1, kAny, [](const Call& call) -> Value { FailType("a function", call[0]); }},
    {"print", 0, kAny, [](const Call& call) -> Value { return Sprint(call.arguments); }},
    {"println", 0, kAny, [](const Call& call) -> Value { return Sprintln(call.arguments); }},
    {"printf", 1, kAny, [](const Call& call) -> Value { return Sprintf(call.String(0), call.arguments.subspan(1)); }},
    {"html", 0, kAny, EscapeHtml},
    {"js", 0, kAny, EscapeJavaScript},
    {"urlquery", 0, kAny, [](const Call& call) -> Value { return QueryEscape(Sprint(call.arguments)); }},
});

}  // namespace

std::span<const Function> BuiltinFunctions() { return kFunctions; }

const Function* FindFunction(std::string_view name) {
  for (const std::span<const Function> functions : {BuiltinFunctions(), PrometheusFunctions()}) {
    const auto found = std::ranges::find(functions, name, &Function::name);
    if (found != functions.end()) return &*found;
  }
  return nullptr;
}

}  // namespace kiln::rules::templates

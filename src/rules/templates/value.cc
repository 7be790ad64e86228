#include "rules/templates/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace kiln::rules::templates {
namespace {

constexpr int kCollectionDepthMax = 16;

}  // namespace

Value Collection::Get(std::string_view name) const {
  const auto item =
      is_map() ? std::ranges::lower_bound(items, name, {}, &Item::name) : std::ranges::find(items, name, &Item::name);
  if (item != items.end() && item->name == name) return item->value;
  if (!is_map()) Fail(fmt::format("can't evaluate field {}", name));
  return kind == Kind::kLabels ? Value(std::string()) : Value();
}

Value MakeCollection(Collection::Kind kind, std::vector<Collection::Item> items) {
  auto collection = std::make_shared<Collection>(Collection{kind, std::move(items)});
  for (const Collection::Item& item : collection->items) {
    if (const Collection* inner = AsCollection(item.value)) {
      collection->depth = std::max(collection->depth, inner->depth + 1);
    }
  }
  if (collection->depth > kCollectionDepthMax) Fail(fmt::format("values nest more than {} deep", kCollectionDepthMax));
  if (collection->is_map()) std::ranges::sort(collection->items, {}, &Collection::Item::name);
  return CollectionPtr(std::move(collection));
}

const Collection* AsCollection(const Value& value) {
  const auto* collection = std::get_if<CollectionPtr>(&value);
  return collection == nullptr ? nullptr : collection->get();
}

std::string_view TypeName(const Value& value) {
  constexpr auto kPlain =
      std::to_array<std::string_view>({"<nil>", "bool", "int", "float64", "string", "*time.Time", "*time.Duration"});
  constexpr auto kCollections = std::to_array<std::string_view>(
      {"map[string]string", "map[string]interface {}", "struct", "*template.sample", "template.queryResult"});
  const Collection* const collection = AsCollection(value);
  return collection != nullptr ? kCollections[static_cast<size_t>(collection->kind)] : kPlain[value.index()];
}

bool IsTrue(const Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer != 0;
  if (const auto* number = std::get_if<double>(&value)) return *number != 0;
  if (const auto* text = std::get_if<std::string>(&value)) return !text->empty();
  if (const Collection* collection = AsCollection(value)) return !collection->items.empty();
  return !std::holds_alternative<Nil>(value);
}

void Fail(const std::string& message) { throw Error(ErrorKind::kExecution, message); }

void FailType(std::string_view expected, const Value& got) {
  Fail(fmt::format("wrong type for value; expected {}; got {}", expected, TypeName(got)));
}

void CheckTextSize(size_t bytes) {
  if (bytes > kTextBytesMax) Fail(fmt::format("the text grows beyond {} bytes", kTextBytesMax));
}

const std::string& StringOf(const Value& value) {
  if (!std::holds_alternative<std::string>(value)) FailType("string", value);
  return std::get<std::string>(value);
}

int64_t IntegerOf(const Value& value) {
  if (!std::holds_alternative<int64_t>(value)) FailType("int", value);
  return std::get<int64_t>(value);
}

}  // namespace kiln::rules::templates

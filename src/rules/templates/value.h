#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// The values of Go that an alert's template can meet.
namespace kiln::rules::templates {

// Of an expansion, and of every string on the way to it.
inline constexpr size_t kTextBytesMax = 1 << 20;

struct Nil {};
struct Time {
  int64_t unix_ns = 0;
};
struct Duration {
  int64_t ns = 0;
};
struct Collection;
using CollectionPtr = std::shared_ptr<const Collection>;

using Value = std::variant<Nil, bool, int64_t, double, std::string, Time, Duration, CollectionPtr>;

struct Collection {
  enum class Kind : uint8_t {
    kLabels,  // A map in which a missing key gives "".
    kMap,
    kStruct,
    kSample,  // A struct with Labels and Value.
    kList,
  };
  struct Item {
    std::string name;  // Empty in a list.
    Value value;
  };

  Kind kind = Kind::kList;
  std::vector<Item> items;  // A map's are sorted by name.
  int depth = 1;

  bool is_map() const { return kind == Kind::kLabels || kind == Kind::kMap; }
  bool is_struct() const { return kind == Kind::kStruct || kind == Kind::kSample; }
  // The item of that name. A map gives its zero value for a missing one, and a struct throws.
  Value Get(std::string_view name) const;
};

// Throws if collections would nest too deeply.
Value MakeCollection(Collection::Kind kind, std::vector<Collection::Item> items);
// Null if `value` is none.
const Collection* AsCollection(const Value& value);

// As Go names it.
std::string_view TypeName(const Value& value);
bool IsTrue(const Value& value);

// Ends an expansion, with kExecution.
[[noreturn]] void Fail(const std::string& message);
[[noreturn]] void FailType(std::string_view expected, const Value& got);
// Fails above kTextBytesMax.
void CheckTextSize(size_t bytes);

// These fail for a value of another type.
const std::string& StringOf(const Value& value);
int64_t IntegerOf(const Value& value);

}  // namespace kiln::rules::templates

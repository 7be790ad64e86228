#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace kiln {

enum class MatchOp { kEqual, kNotEqual, kRegex, kNotRegex };

// One condition of a selector. A missing label has the empty value. Cheap to copy; thread-safe.
class Matcher {
 public:
  // A regex has RE2's syntax, must match the whole value, and its `.` matches a newline. Throws kBadInput if malformed.
  Matcher(std::string name, MatchOp op, std::string value);

  const std::string& name() const { return name_; }
  MatchOp op() const { return op_; }
  const std::string& value() const { return value_; }

  bool Matches(std::string_view value) const;
  // What its regex compiled to, a measure of time and memory; 0 if it has none.
  int RegexInstructions() const;

 private:
  std::string name_;
  MatchOp op_;
  std::string value_;
  std::shared_ptr<const re2::RE2> regex_;
};

}  // namespace kiln

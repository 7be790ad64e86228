#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::ingest {

struct JsonMember {
  enum class Kind { kNull, kBoolean, kNumber, kString, kNested };

  std::string_view key;
  Kind kind = Kind::kNull;
  std::string_view text;  // A string unescaped; a number or a boolean as it was written.
  double number = 0;      // Of a number or a boolean.
};

// Parses one JSON object after another, reusing its memory. It also takes NaN and Infinity, as Python writes them.
class JsonObjectParser {
 public:
  JsonObjectParser();
  ~JsonObjectParser();

  // `text` must be followed by TextReader's padding. Returns false, with the cause in `fault`, if it is malformed.
  bool Parse(std::string_view text, std::string& fault);
  // In the order written. They borrow from the text, and last until the next Parse.
  std::span<const JsonMember> members() const { return members_; }

 private:
  struct Simdjson;
  std::unique_ptr<Simdjson> simdjson_;
  std::vector<JsonMember> members_;
};

}  // namespace kiln::ingest

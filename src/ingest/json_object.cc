#include "ingest/json_object.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "ingest/number.h"
#include "ingest/text.h"
#include "ingest/text_reader.h"

namespace kiln::ingest {
namespace {

// The On-Demand API, unlike the DOM, gives a number's own digits, which -0, long ids and nanosecond times need.
// Its pass over the bytes picks the instruction set at run time too.
namespace json = simdjson::ondemand;
using Kind = JsonMember::Kind;

static_assert(TextReader::kPaddingBytes >= simdjson::SIMDJSON_PADDING);

// `raw` starts after a string's opening quote. Empty if the string has escapes.
std::optional<std::string_view> PlainString(const char* raw) {
  const char* end = raw;
  while (*end != '"' && *end != '\\') ++end;
  if (*end == '\\') return std::nullopt;
  return std::string_view(raw, end);
}

simdjson::error_code ReadValue(json::value& value, JsonMember& member) {
  std::string_view token = value.raw_json_token();
  if (token.empty()) return simdjson::TAPE_ERROR;
  if (token[0] == '"') {
    member.kind = Kind::kString;
    return value.get_string().get(member.text);
  }
  if (token[0] == '{' || token[0] == '[') {
    member.kind = Kind::kNested;
    return simdjson::SUCCESS;
  }
  while (token.back() == ' ' || token.back() == '\n' || token.back() == '\t') token.remove_suffix(1);
  member.text = token;
  if (const std::optional<double> number = ParseNumber(token)) {
    member.kind = Kind::kNumber;
    member.number = *number;
  } else if (token == "true" || token == "false") {
    member.kind = Kind::kBoolean;
    member.number = token == "true" ? 1 : 0;
  } else if (token != "null") {
    return simdjson::NUMBER_ERROR;
  }
  return simdjson::SUCCESS;
}

simdjson::error_code ReadMembers(json::parser& parser, std::string_view text, std::vector<JsonMember>& members) {
  json::document document;
  json::object object;
  if (const auto error = parser.iterate(text, text.size() + simdjson::SIMDJSON_PADDING).get(document)) return error;
  if (const auto error = document.get_object().get(object)) return error;
  for (auto next : object) {
    json::field field;
    if (const auto error = std::move(next).get(field)) return error;
    JsonMember& member = members.emplace_back();
    if (const std::optional<std::string_view> key = PlainString(field.key().raw())) {
      member.key = *key;
    } else if (const auto error = field.unescaped_key().get(member.key)) {
      return error;
    }
    if (const auto error = ReadValue(field.value(), member)) return error;
  }
  return document.at_end() ? simdjson::SUCCESS : simdjson::TAPE_ERROR;
}

std::string Explain(simdjson::error_code error, std::span<const JsonMember> members) {
  switch (error) {
    case simdjson::UTF8_ERROR:
      return "the text is not valid UTF-8";
    case simdjson::NUMBER_ERROR:
      return fmt::format("{} has the value {}, which is no string, boolean, null or number in range",
                         Excerpt(members.back().key), Excerpt(members.back().text));
    case simdjson::UNCLOSED_STRING:
    case simdjson::UNESCAPED_CHARS:
      return "a string is not closed, or holds a control character";
    case simdjson::STRING_ERROR:
      return "a string has a bad escape";
    default:
      return "a comma, a colon, a bracket or a key's double quotes are missing or extra" +
             (members.empty() ? "" : " after " + Excerpt(members.back().key));
  }
}

}  // namespace

struct JsonObjectParser::Simdjson {
  json::parser parser;
};

JsonObjectParser::JsonObjectParser() : simdjson_(std::make_unique<Simdjson>()) {}
JsonObjectParser::~JsonObjectParser() = default;

bool JsonObjectParser::Parse(std::string_view text, std::string& fault) {
  members_.clear();
  const simdjson::error_code error = ReadMembers(simdjson_->parser, text, members_);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error != simdjson::SUCCESS) fault = "malformed JSON: " + Explain(error, members_);
  return error == simdjson::SUCCESS;
}

}  // namespace kiln::ingest

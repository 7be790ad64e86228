#pragma once

#include <fmt/format.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "promql/result_json.h"

namespace kiln::cli {

// Writes a small JSON object. An empty text or number is left out.
class JsonObject {
 public:
  JsonObject& Text(std::string_view key, std::string_view value) {
    if (!value.empty()) promql::AppendJsonString(Key(key), value);
    return *this;
  }
  // `value` is finite.
  JsonObject& Number(std::string_view key, std::optional<double> value) {
    if (value) Key(key) += fmt::to_string(*value);
    return *this;
  }
  JsonObject& Object(std::string_view key, const JsonObject& value) {
    Key(key) += value.text();
    return *this;
  }
  JsonObject& Objects(std::string_view key, std::span<const JsonObject> values) {
    Key(key) += '[';
    for (const JsonObject& value : values) members_ += (&value == values.data() ? "" : ",") + value.text();
    members_ += ']';
    return *this;
  }

  std::string text() const { return '{' + members_ + '}'; }

 private:
  std::string& Key(std::string_view key) {
    if (!members_.empty()) members_ += ',';
    promql::AppendJsonString(members_, key);
    return members_ += ':';
  }

  std::string members_;
};

}  // namespace kiln::cli

#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "promql/text.h"

namespace kiln::doctor {

// Appends JSON to a string. A key is given for a member of an object, and left empty for anything else.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  // Text, a truth value or a number. One that is not finite becomes null.
  template <typename Value>
  void Add(std::string_view key, const Value& value) {
    Begin(key);
    if constexpr (std::is_floating_point_v<Value>) {
      out_ += std::isfinite(value) ? fmt::to_string(value) : "null";
    } else if constexpr (std::is_arithmetic_v<Value>) {
      out_ += fmt::to_string(value);
    } else {
      promql::AppendQuoted(out_, value);
    }
  }

  // With the digits that a measurement has.
  void AddRounded(std::string_view key, double value) {
    if (!std::isfinite(value) || std::abs(value) >= 1e6) return Add(key, std::round(value * 1000) / 1000);
    Begin(key);
    fmt::format_to(std::back_inserter(out_), "{:.6g}", value);
  }

  template <typename Fill>
  void Object(std::string_view key, Fill&& fill) {
    Nest(key, '{', '}', fill);
  }

  // `add(item)` writes one element.
  template <typename Items, typename AddItem>
  void Array(std::string_view key, const Items& items, AddItem&& add) {
    Nest(key, '[', ']', [&] {
      for (const auto& item : items) add(item);
    });
  }

 private:
  void Begin(std::string_view key) {
    if (!std::exchange(is_first_, false)) out_ += ',';
    if (key.empty()) return;
    promql::AppendQuoted(out_, key);
    out_ += ':';
  }

  template <typename Fill>
  void Nest(std::string_view key, char open, char close, Fill&& fill) {
    Begin(key);
    out_ += open;
    is_first_ = true;
    fill();
    out_ += close;
    is_first_ = false;
  }

  std::string& out_;
  bool is_first_ = true;
};

}  // namespace kiln::doctor

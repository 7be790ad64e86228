#include "rules/templates/format.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "promql/number_format.h"
#include "promql/text.h"
#include "rules/templates/time_methods.h"
#include "rules/templates/unicode.h"

namespace kiln::rules::templates {
namespace {

constexpr int kWidthMax = 1'000'000;  // Go's own.

// What stands between a `%` and its verb.
struct Spec {
  bool plus = false;
  bool minus = false;
  bool sharp = false;
  bool space = false;
  bool zero = false;
  bool field_names = false;  // What `+` means for `%v`.
  int width = 0;
  int precision = -1;
  std::string_view verb = "v";  // One character, perhaps of several bytes.

  bool Is(std::string_view verbs) const { return verb.size() == 1 && verbs.find(verb[0]) != std::string_view::npos; }
};

std::string CharacterText(int64_t code) {
  const bool valid = code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  std::string text;
  promql::AppendUtf8(text, valid ? code : kReplacementCharacter);
  return text;
}

std::string Quote(std::string_view text, char quote, bool ascii_only) {
  constexpr std::string_view kControls = "\a\b\f\n\r\t\v";
  std::string quoted(1, quote);
  while (!text.empty()) {
    const char first = text[0];
    const bool is_utf8 = promql::Utf8CharacterBytes(text) != 0;
    const uint32_t character = TakeCharacter(text);
    if (first == quote || first == '\\') {
      quoted.append({'\\', first});
    } else if (const size_t control = kControls.find(first); control != std::string_view::npos) {
      quoted.append({'\\', "abfnrtv"[control]});
    } else if (!is_utf8 || absl::ascii_iscntrl(first)) {
      quoted += fmt::format("\\x{:02x}", static_cast<uint8_t>(first));
    } else if (character < 0x80 || (!ascii_only && IsPrintable(character))) {
      promql::AppendUtf8(quoted, character);
    } else {
      quoted += character < 0x10000 ? fmt::format("\\u{:04x}", character) : fmt::format("\\U{:08x}", character);
    }
  }
  return quoted + quote;
}

class Printer {
 public:
  std::string Take() { return std::move(out_); }

  void Write(std::string_view text) {
    CheckTextSize(out_.size() + text.size());
    out_ += text;
  }

  void Print(const Value& value, const Spec& spec = {}) {
    if (spec.Is("T")) return Pad(TypeName(value), spec);
    if (TryPrint(value, spec)) return;
    Write(fmt::format("%!{}(", spec.verb));
    Spec plain = spec;
    plain.verb = "v";
    PrintWithType(value, plain);
    Write(")");
  }

  void PrintWithType(const Value& value, const Spec& spec = {}) {
    Write(TypeName(value));
    if (std::holds_alternative<Nil>(value)) return;
    Write("=");
    Print(value, spec);
  }

 private:
  bool TryPrint(const Value& value, const Spec& spec) {
    if (const auto* text = std::get_if<std::string>(&value)) return PrintString(*text, spec);
    if (const auto* number = std::get_if<double>(&value)) return PrintFloat(*number, spec);
    if (const auto* integer = std::get_if<int64_t>(&value)) return PrintInteger(*integer, spec);
    if (const auto* time = std::get_if<Time>(&value)) return PrintString(TimeText(*time), spec);
    if (const auto* duration = std::get_if<Duration>(&value)) return PrintString(DurationText(*duration), spec);
    if (const Collection* collection = AsCollection(value)) {
      PrintCollection(*collection, spec);
      return true;
    }
    const auto* flag = std::get_if<bool>(&value);
    if (!spec.Is(flag != nullptr ? "vt" : "v")) return false;
    Pad(flag != nullptr ? fmt::to_string(*flag) : "<nil>", spec);
    return true;
  }

  // Widths count characters. Zeros go between `sign` and `text`.
  void Pad(std::string_view text, const Spec& spec, std::string_view sign = "") {
    int64_t missing = spec.width - std::ssize(sign);
    for (std::string_view rest = text; missing > 0 && !rest.empty(); --missing) TakeCharacter(rest);
    const bool with_zeros = spec.zero && !spec.minus;
    const std::string padding(std::max<int64_t>(missing, 0), with_zeros ? '0' : ' ');
    if (!with_zeros && !spec.minus) Write(padding);
    Write(sign);
    if (with_zeros) Write(padding);
    Write(text);
    if (spec.minus) Write(padding);
  }

  static std::string_view SignOf(bool negative, const Spec& spec) {
    if (negative) return "-";
    if (spec.plus) return "+";
    return spec.space ? " " : "";
  }

  bool PrintString(std::string_view text, const Spec& spec) {
    if (!spec.Is("vsqxX")) return false;
    if (spec.Is("xX")) {
      std::string hex;
      for (const char byte : text.substr(0, static_cast<size_t>(spec.precision))) {
        if (spec.sharp && hex.empty()) hex += "0x";
        if (spec.space && hex.size() > (spec.sharp ? 2U : 0U)) hex += spec.sharp ? " 0x" : " ";
        hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
      }
      Pad(spec.Is("X") ? absl::AsciiStrToUpper(hex) : hex, spec);
      return true;
    }
    if (spec.precision >= 0) {
      std::string_view rest = text;
      for (int kept = 0; kept < spec.precision && !rest.empty(); ++kept) TakeCharacter(rest);
      text.remove_suffix(rest.size());
    }
    if (spec.Is("q") && spec.sharp && text.find_first_of("`\n\r") == std::string_view::npos) {
      Pad(fmt::format("`{}`", text), spec);
    } else if (spec.Is("q") || (spec.Is("v") && spec.sharp)) {
      Pad(Quote(text, '"', spec.plus), spec);
    } else {
      Pad(text, spec);
    }
    return true;
  }

  bool PrintInteger(int64_t value, Spec spec) {
    if (spec.Is("cqU")) {
      const std::string character = CharacterText(value);
      const std::string other = spec.Is("q") ? Quote(character, '\'', spec.plus) : fmt::format("U+{:04X}", value);
      Pad(spec.Is("c") ? character : other, spec);
      return true;
    }
    if (!spec.Is("vdboOxX")) return false;
    const int base = spec.Is("b") ? 2 : spec.Is("oO") ? 8 : spec.Is("xX") ? 16 : 10;
    std::array<char, 64> buffer;
    const uint64_t magnitude = value < 0 ? -static_cast<uint64_t>(value) : value;
    std::string digits(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), magnitude, base).ptr);
    const std::string_view sign = SignOf(value < 0, spec);
    const int64_t padded = spec.zero && !spec.minus ? spec.width - std::ssize(sign) : 0;
    const int64_t digits_min = spec.precision >= 0 ? spec.precision : padded;
    if (spec.precision == 0 && value == 0) digits.clear();
    digits.insert(0, std::max<int64_t>(digits_min - std::ssize(digits), 0), '0');
    if (spec.sharp && spec.Is("o") && !digits.starts_with('0')) digits.insert(0, "0");
    if (spec.Is("O") || (spec.sharp && spec.Is("bxX"))) digits.insert(0, {'0', absl::ascii_tolower(spec.verb[0])});
    spec.zero = false;
    Pad(spec.Is("X") ? absl::AsciiStrToUpper(digits) : digits, spec, sign);
    return true;
  }

  bool PrintFloat(double value, Spec spec) {
    if (!spec.Is("veEfFgG")) return false;
    if (!std::isfinite(value)) {
      spec.zero = false;
      const std::string_view sign = SignOf(value < 0, spec);
      Pad(std::isnan(value) ? "NaN" : "Inf", spec, std::isinf(value) && sign.empty() ? "+" : sign);
      return true;
    }
    const char verb = spec.Is("v") ? 'g' : absl::ascii_tolower(spec.verb[0]);
    const std::string digits =
        FormatFloat(std::abs(value), verb, spec.precision < 0 && verb != 'g' ? 6 : spec.precision);
    Pad(spec.Is("EG") ? absl::AsciiStrToUpper(digits) : digits, spec, SignOf(std::signbit(value), spec));
    return true;
  }

  void PrintCollection(const Collection& collection, const Spec& spec) {
    Write(collection.is_map() ? "map[" : collection.is_struct() ? "{" : "[");
    for (const Collection::Item& item : collection.items) {
      if (&item != collection.items.data()) Write(" ");
      if (collection.is_map()) {
        Print(item.name, spec);
        Write(":");
      } else if (collection.is_struct() && spec.field_names) {
        Write(item.name + ":");
      }
      Print(item.value, spec);
    }
    Write(collection.is_struct() ? "}" : "]");
  }

  std::string out_;
};

// Deals the arguments to the verbs of a format.
class FormatReader {
 public:
  FormatReader(std::string_view format, std::span<const Value> arguments) : rest_(format), arguments_(arguments) {}

  std::string Run() {
    while (!rest_.empty()) {
      const std::string_view text = rest_.substr(0, rest_.find('%'));
      printer_.Write(text);
      rest_.remove_prefix(text.size());
      if (absl::ConsumePrefix(&rest_, "%")) ReadVerb();
    }
    if (!reordered_ && next_ < arguments_.size()) {
      printer_.Write("%!(EXTRA ");
      for (size_t i = next_; i < arguments_.size(); ++i) {
        if (i > next_) printer_.Write(", ");
        printer_.PrintWithType(arguments_[i]);
      }
      printer_.Write(")");
    }
    return printer_.Take();
  }

 private:
  void ReadVerb() {
    Spec spec;
    bad_index_ = false;
    for (; !rest_.empty() && std::string_view("+-# 0").find(rest_[0]) != std::string_view::npos;
         rest_.remove_prefix(1)) {
      spec.plus |= rest_[0] == '+';
      spec.minus |= rest_[0] == '-';
      spec.sharp |= rest_[0] == '#';
      spec.space |= rest_[0] == ' ';
      spec.zero |= rest_[0] == '0';
    }
    const int width = ReadSize("%!(BADWIDTH)").value_or(0);
    spec.width = std::abs(width);
    spec.minus |= width < 0;
    if (rest_.size() > 1 && absl::ConsumePrefix(&rest_, ".")) spec.precision = ReadSize("%!(BADPREC)").value_or(-1);
    ReadIndex();
    if (rest_.empty()) return printer_.Write("%!(NOVERB)");

    spec.verb = rest_;
    TakeCharacter(rest_);
    spec.verb.remove_suffix(rest_.size());
    if (spec.Is("v")) spec.field_names = std::exchange(spec.plus, false);
    if (spec.Is("%")) {
      printer_.Write("%");
    } else if (bad_index_ || next_ >= arguments_.size()) {
      printer_.Write(fmt::format("%!{}({})", spec.verb, bad_index_ ? "BADINDEX" : "MISSING"));
    } else {
      printer_.Print(arguments_[next_++], spec);
    }
  }

  int ReadDigits() {
    int number = 0;
    for (; !rest_.empty() && absl::ascii_isdigit(rest_[0]); rest_.remove_prefix(1)) {
      number = number * 10 + (rest_[0] - '0');
      if (number > kWidthMax) Fail(fmt::format("a number in the format is above {}", kWidthMax));
    }
    return number;
  }

  // `[2]` chooses the argument that is used next.
  void ReadIndex() {
    if (!absl::ConsumePrefix(&rest_, "[")) return;
    reordered_ = true;
    const size_t index = ReadDigits();
    bad_index_ |= !absl::ConsumePrefix(&rest_, "]") || index < 1 || index > arguments_.size();
    if (!bad_index_) next_ = index - 1;
  }

  // A width or a precision: digits, or `*` for an argument.
  std::optional<int> ReadSize(std::string_view complaint) {
    ReadIndex();
    if (!absl::ConsumePrefix(&rest_, "*")) return ReadDigits();
    const int64_t* const size = next_ < arguments_.size() ? std::get_if<int64_t>(&arguments_[next_++]) : nullptr;
    if (size != nullptr && *size >= -kWidthMax && *size <= kWidthMax) return static_cast<int>(*size);
    printer_.Write(complaint);
    return std::nullopt;
  }

  std::string_view rest_;
  std::span<const Value> arguments_;
  size_t next_ = 0;
  bool reordered_ = false;
  bool bad_index_ = false;
  Printer printer_;
};

}  // namespace

std::string Sprintf(std::string_view format, std::span<const Value> arguments) {
  return FormatReader(format, arguments).Run();
}

std::string Sprint(std::span<const Value> arguments) {
  Printer printer;
  const auto is_string = [&](size_t i) { return std::holds_alternative<std::string>(arguments[i]); };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i > 0 && !is_string(i - 1) && !is_string(i)) printer.Write(" ");
    printer.Print(arguments[i]);
  }
  return printer.Take();
}

std::string Sprintln(std::span<const Value> arguments) {
  Printer printer;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i > 0) printer.Write(" ");
    printer.Print(arguments[i]);
  }
  printer.Write("\n");
  return printer.Take();
}

std::string TextOf(const Value& value) {
  return std::holds_alternative<Nil>(value) ? "<no value>" : Sprint({&value, 1});
}

std::string FormatFloat(double value, char verb, int precision) {
  if (!std::isfinite(value)) return promql::ValueText(value);
  if (precision >= 0) {
    if (verb == 'e') return fmt::format("{:.{}e}", value, precision);
    return verb == 'f' ? fmt::format("{:.{}f}", value, precision) : fmt::format("{:.{}g}", value, precision);
  }
  const double magnitude = std::abs(value);
  if (verb == 'f' || (verb == 'g' && (value == 0 || (magnitude >= 1e-4 && magnitude < 1e6)))) {
    return promql::ScalarValueText(value);
  }
  std::array<char, promql::kNumberBytesMax> buffer;
  return {buffer.data(),
          std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, std::chars_format::scientific).ptr};
}

}  // namespace kiln::rules::templates

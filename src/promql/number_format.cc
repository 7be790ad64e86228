#include "promql/number_format.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace kiln::promql {
namespace {

char* WriteInteger(char* out, uint64_t value) { return std::to_chars(out, out + kNumberBytesMax, value).ptr; }

char* WriteScientific(char* out, double value) {
  return std::to_chars(out, out + kNumberBytesMax, value, std::chars_format::scientific).ptr;
}

// The shortest digits, padded with zeros. std::chars_format::fixed would fill large numbers with further digits.
std::string PlainDecimal(double value) {
  std::array<char, kNumberBytesMax> buffer;
  std::string digits(buffer.data(), WriteScientific(buffer.data(), std::abs(value)));
  const size_t e = digits.find('e');
  const int whole_digits = std::stoi(digits.substr(e + 1)) + 1;
  digits.resize(e);
  std::erase(digits, '.');
  if (whole_digits <= 0) {
    digits.insert(0, "0." + std::string(-whole_digits, '0'));
  } else if (whole_digits < std::ssize(digits)) {
    digits.insert(whole_digits, ".");
  } else {
    digits.resize(whole_digits, '0');
  }
  return std::signbit(value) ? '-' + digits : digits;
}

}  // namespace

char* WriteValue(char* out, double value) {
  const double magnitude = std::abs(value);
  if (magnitude < 1e15) {
    if (const auto integer = static_cast<int64_t>(magnitude); static_cast<double>(integer) == magnitude) {
      if (std::signbit(value)) *out++ = '-';
      return WriteInteger(out, integer);
    }
    // The quickest way, and in this range it uses no exponent.
    if (magnitude >= 1e-4) return fmt::format_to(out, FMT_COMPILE("{}"), value);
  }
  if (!std::isfinite(value)) {
    return std::ranges::copy(std::string_view(std::isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf"), out).out;
  }
  if (magnitude < 1e-6 || magnitude >= 1e21) return WriteScientific(out, value);
  if (magnitude < 1) return std::to_chars(out, out + kNumberBytesMax, value, std::chars_format::fixed).ptr;
  return std::ranges::copy(PlainDecimal(value), out).out;
}

std::string ValueText(double value) {
  std::array<char, kNumberBytesMax> buffer;
  return {buffer.data(), WriteValue(buffer.data(), value)};
}

std::string ShortText(double value) {
  const double magnitude = std::abs(value);
  if (!std::isfinite(value) || value == 0 || (magnitude >= 1e-4 && magnitude < 1e6)) return ValueText(value);
  std::array<char, kNumberBytesMax> buffer;
  return {buffer.data(), WriteScientific(buffer.data(), value)};
}

char* WriteTime(char* out, int64_t time_ms) {
  if (time_ms < 0) *out++ = '-';
  const uint64_t magnitude_ms = std::abs(time_ms);
  out = WriteInteger(out, magnitude_ms / 1000);
  if (magnitude_ms % 1000 == 0) return out;
  char* const end = WriteInteger(out, 1000 + magnitude_ms % 1000);
  *out = '.';  // In place of the leading 1, which kept the zeros after it.
  return end;
}

std::string ScalarValueText(double value) { return std::isfinite(value) ? PlainDecimal(value) : ValueText(value); }

std::string ScalarTimeText(int64_t time_ms) { return PlainDecimal(static_cast<double>(time_ms) / 1000); }

}  // namespace kiln::promql

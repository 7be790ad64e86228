#include "ingest/arrow_column.h"

#include <absl/container/flat_hash_map.h>
#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/binary_view_util.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "base/error.h"
#include "base/time.h"
#include "ingest/event_time.h"
#include "ingest/number.h"
#include "ingest/text.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using ArrowType = arrow::Type;

constexpr int kDecimalScaleMax = 76;  // The digits of the widest decimal. It keeps all of them within a float64.
constexpr size_t kTimeTextBytesMax = 256;

// A value of a decimal column: `digits` over ten to the `scale`.
struct ScaledInteger {
  arrow::Decimal256 digits;
  int scale;
};

bool BitAt(const arrow::ArrayData& data, int buffer, int64_t place) {
  return arrow::bit_util::GetBit(data.buffers[buffer]->data(), data.offset + place);
}

ScaledInteger DecimalAt(const arrow::ArrayData& data, int64_t place) {
  const auto& type = static_cast<const arrow::DecimalType&>(*data.type);
  const int width = type.byte_width();
  const uint8_t* const bytes = data.buffers[1]->data() + (data.offset + place) * width;
  std::array<uint8_t, arrow::Decimal256::kByteWidth> widened;
  widened.fill(bytes[width - 1] < 0x80 ? 0 : 0xff);
  std::copy_n(bytes, width, widened.data());
  return {arrow::Decimal256(widened.data()), type.scale()};
}

template <typename Offset>
auto TextReaderOf(const arrow::ArrayData& data) {
  return [offsets = data.GetValues<Offset>(1), bytes = data.GetValues<char>(2, 0)](int64_t place) {
    return std::string_view(bytes + offsets[place], offsets[place + 1] - offsets[place]);
  };
}

template <typename Number>
auto NumberReaderOf(const arrow::ArrayData& data) {
  return [values = data.GetValues<Number>(1)](int64_t place) { return values[place]; };
}

// Calls `use(at)`, where `at(place)` gives a value in its own C++ type. So the type is looked at once for many rows.
template <typename Use>
void WithValues(const arrow::ArrayData& data, Use&& use) {
  switch (data.type->id()) {
    case ArrowType::NA:
      return;
    case ArrowType::BOOL:
      return use([&](int64_t place) { return BitAt(data, 1, place); });
    case ArrowType::INT8:
      return use(NumberReaderOf<int8_t>(data));
    case ArrowType::INT16:
      return use(NumberReaderOf<int16_t>(data));
    case ArrowType::INT32:
    case ArrowType::DATE32:
      return use(NumberReaderOf<int32_t>(data));
    case ArrowType::INT64:
    case ArrowType::DATE64:
    case ArrowType::TIMESTAMP:
      return use(NumberReaderOf<int64_t>(data));
    case ArrowType::UINT8:
      return use(NumberReaderOf<uint8_t>(data));
    case ArrowType::UINT16:
      return use(NumberReaderOf<uint16_t>(data));
    case ArrowType::UINT32:
      return use(NumberReaderOf<uint32_t>(data));
    case ArrowType::UINT64:
      return use(NumberReaderOf<uint64_t>(data));
    case ArrowType::HALF_FLOAT:
      return use([bits = NumberReaderOf<uint16_t>(data)](int64_t place) {
        return arrow::util::Float16::FromBits(bits(place)).ToFloat();
      });
    case ArrowType::FLOAT:
      return use(NumberReaderOf<float>(data));
    case ArrowType::DOUBLE:
      return use(NumberReaderOf<double>(data));
    case ArrowType::STRING:
    case ArrowType::BINARY:
      return use(TextReaderOf<int32_t>(data));
    case ArrowType::LARGE_STRING:
    case ArrowType::LARGE_BINARY:
      return use(TextReaderOf<int64_t>(data));
    case ArrowType::STRING_VIEW:
    case ArrowType::BINARY_VIEW:
      return use([&, views = data.GetValues<arrow::BinaryViewType::c_type>(1)](int64_t place) {
        return arrow::util::FromBinaryView(views[place], data.buffers.data() + 2);
      });
    default:
      KILN_CHECK(arrow::is_decimal(data.type->id()));
      return use([&](int64_t place) { return DecimalAt(data, place); });
  }
}

// Calls `use(row, value)` for each row that is not null.
template <typename Use>
void ForEachValue(const arrow::ArrayData& data, std::span<const int64_t> places, Use&& use) {
  WithValues(data, [&](auto at) {
    for (size_t row = 0; row < places.size(); ++row) {
      if (places[row] >= 0) use(row, at(places[row]));
    }
  });
}

std::string DigitsOf(const ScaledInteger& value) {
  return fmt::format("{}e{}", value.digits.ToIntegerString(), -value.scale);
}

// Arrow's own conversion is not always the nearest.
double NearestOf(const ScaledInteger& value) {
  constexpr int64_t kExactMax = int64_t{1} << 53;
  static constexpr auto kExactPowers = [] {
    std::array<double, 23> powers = {1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  const auto low = static_cast<int64_t>(value.digits.low_bits());
  const bool is_exact = value.digits == arrow::Decimal256(low) && low >= -kExactMax && low <= kExactMax;
  if (is_exact && value.scale >= 0 && value.scale < std::ssize(kExactPowers)) {
    return static_cast<double>(low) / kExactPowers[value.scale];
  }
  return *ParseNumber(DigitsOf(value));
}

// A time's unit is `times` over `over` milliseconds.
struct TimeUnit {
  int64_t times = 1;
  int64_t over = 1;
};
constexpr std::array<TimeUnit, 4> kTimeUnits = {{{kSecondMs, 1}, {1, 1}, {1, 1000}, {1, kMillisecondNs}}};

// As ParseEpoch chooses.
template <typename Number>
TimeUnit UnitByMagnitude(Number number) {
  const auto reaches = [&](int64_t bound) {
    return int{number >= static_cast<Number>(bound) || number <= static_cast<Number>(-bound)};
  };
  return kTimeUnits[reaches(100'000'000'000) + reaches(100'000'000'000'000) + reaches(100'000'000'000'000'000)];
}

std::optional<TimeUnit> UnitByType(const arrow::DataType& type) {
  if (type.id() == ArrowType::DATE32) return TimeUnit{kDayMs, 1};
  if (type.id() == ArrowType::DATE64) return TimeUnit{};
  if (type.id() != ArrowType::TIMESTAMP) return std::nullopt;
  return kTimeUnits[static_cast<const arrow::TimestampType&>(type).unit()];
}

int64_t MillisecondsOf(int64_t count, TimeUnit unit) {
  if (unit.over > 1) count = count / unit.over - int64_t{count % unit.over < 0};
  int64_t time_ms = 0;
  const bool overflows = __builtin_mul_overflow(count, unit.times, &time_ms);
  return overflows || time_ms > kTimeMsMax || time_ms < -kTimeMsMax ? ArrowColumn::kBadTime : time_ms;
}

// Rounds down what the shortest digits say: 1798192800.123 is a little less than that as a float64.
int64_t MillisecondsOf(double number) {
  const TimeUnit unit = UnitByMagnitude(number);
  const auto times = static_cast<double>(unit.times);
  const auto over = static_cast<double>(unit.over);
  const double nearest = std::round(number * times / over);
  const double time_ms = nearest * over / times <= number ? nearest : nearest - 1;
  return std::abs(time_ms) <= kTimeMsMax ? static_cast<int64_t>(time_ms) : ArrowColumn::kBadTime;
}

bool LacksZone(const arrow::DataType& type) {
  if (type.id() != ArrowType::TIMESTAMP) return UnitByType(type).has_value();
  return static_cast<const arrow::TimestampType&>(type).timezone().empty();
}

// As a JSON number becomes a label: an integer keeps its digits, and 3.0 is "3".
std::string DecimalAsLabel(const ScaledInteger& value) {
  std::string digits = value.digits.ToIntegerString();
  if (digits == "0") return digits;
  if (value.scale <= 0) return digits.append(-value.scale, '0');
  const size_t zeros = digits.size() - 1 - digits.find_last_not_of('0');
  if (std::cmp_less(zeros, value.scale)) return fmt::to_string(NearestOf(value));
  return digits.erase(digits.size() - value.scale);
}

}  // namespace

ArrowKind KindOf(const arrow::DataType& type) {
  const ArrowType::type id = type.id();
  if (id == ArrowType::DICTIONARY) {
    const arrow::DataType& values = *static_cast<const arrow::DictionaryType&>(type).value_type();
    return values.id() == ArrowType::DICTIONARY ? ArrowKind::kOther : KindOf(values);
  }
  if (arrow::is_decimal(id)) {
    const int scale = static_cast<const arrow::DecimalType&>(type).scale();
    return scale >= -kDecimalScaleMax && scale <= kDecimalScaleMax ? ArrowKind::kNumber : ArrowKind::kOther;
  }
  if (id == ArrowType::NA) return ArrowKind::kNull;
  if (id == ArrowType::BOOL) return ArrowKind::kBoolean;
  if (arrow::is_integer(id) || arrow::is_floating(id)) return ArrowKind::kNumber;
  if (arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id)) return ArrowKind::kText;
  return UnitByType(type) ? ArrowKind::kTime : ArrowKind::kOther;
}

void ArrowColumn::View(const arrow::ArrayData& data, int64_t first_row, size_t rows) {
  places_.resize(rows);
  std::iota(places_.begin(), places_.end(), first_row);
  const auto mark_nulls = [&](const arrow::ArrayData& array) {
    if (array.type->id() == ArrowType::NA) std::ranges::fill(places_, -1);
    if (!array.MayHaveNulls()) return;
    for (int64_t& place : places_) {
      if (place >= 0 && !BitAt(array, 0, place)) place = -1;
    }
  };
  mark_nulls(data);
  has_dictionary_ = data.type->id() == ArrowType::DICTIONARY;
  values_ = has_dictionary_ ? data.dictionary.get() : &data;
  if (!has_dictionary_) return;
  arrow::ArrayData indices = data;
  indices.type = static_cast<const arrow::DictionaryType&>(*data.type).index_type();
  ForEachValue(indices, places_, [&]<typename Value>(size_t row, Value index) {
    if constexpr (std::is_integral_v<Value>) places_[row] = static_cast<int64_t>(+index);
  });
  mark_nulls(*values_);
}

void ArrowColumn::ReadNumbers(std::span<double> numbers) const {
  ForEachValue(*values_, places_, [&]<typename Value>(size_t row, const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) numbers[row] = static_cast<double>(value);
    if constexpr (std::is_same_v<Value, ScaledInteger>) numbers[row] = NearestOf(value);
  });
}

void ArrowColumn::ReadTimes(std::span<int64_t> times_ms, bool zone_is_utc) const {
  std::ranges::fill(times_ms, kNoTime);
  const std::optional<TimeUnit> unit = UnitByType(*values_->type);
  ForEachValue(*values_, places_, [&]<typename Value>(size_t row, const Value& value) {
    if constexpr (std::is_same_v<Value, ScaledInteger>) {
      times_ms[row] = ParseEpoch(DigitsOf(value)).value_or(kBadTime);
    } else if constexpr (std::is_same_v<Value, std::string_view>) {
      times_ms[row] = value.size() <= kTimeTextBytesMax ? kWrittenTime : kBadTime;
    } else if constexpr (std::is_same_v<Value, uint64_t>) {
      times_ms[row] = value > INT64_MAX ? static_cast<int64_t>(value / kMillisecondNs)
                                        : MillisecondsOf(value, UnitByMagnitude(static_cast<int64_t>(value)));
    } else if constexpr (std::is_integral_v<Value>) {
      times_ms[row] = MillisecondsOf(value, unit ? *unit : UnitByMagnitude(int64_t{value}));
    } else {
      times_ms[row] = MillisecondsOf(value);
    }
  });
  if (zone_is_utc || !LacksZone(*values_->type)) return;
  std::ranges::replace_if(
      times_ms, [](int64_t time_ms) { return time_ms != kNoTime && time_ms != kBadTime; }, kWrittenTime);
}

void ArrowColumn::ReadIdentities(std::span<uint64_t> identities) const {
  if (has_dictionary_) return void(std::ranges::copy(places_, identities.begin()));
  std::ranges::fill(identities, 0);
  absl::flat_hash_map<std::string_view, uint64_t> first_rows;
  ForEachValue(*values_, places_, [&]<typename Value>(size_t row, const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      std::memcpy(&identities[row], &value, sizeof value);
    } else if constexpr (std::is_same_v<Value, std::string_view>) {
      identities[row] = first_rows.try_emplace(value, row).first->second;
    } else {
      const int width = values_->type->byte_width();
      const std::string_view bytes(values_->GetValues<char>(1, (values_->offset + places_[row]) * width), width);
      identities[row] = first_rows.try_emplace(bytes, row).first->second;
    }
  });
}

std::string_view ArrowColumn::Text(size_t row, std::string& scratch) const {
  std::string_view text;
  const std::optional<TimeUnit> unit = UnitByType(*values_->type);
  ForEachValue(*values_, std::span(places_).subspan(row, 1), [&]<typename Value>(size_t /*row*/, const Value& value) {
    if constexpr (std::is_same_v<Value, std::string_view>) {
      text = value;
    } else if constexpr (std::is_same_v<Value, ScaledInteger>) {
      text = scratch = DecimalAsLabel(value);
    } else if constexpr (std::is_floating_point_v<Value>) {
      text = scratch = value == 0 ? "0" : fmt::to_string(value);
    } else {
      const int64_t time_ms = unit ? MillisecondsOf(value, *unit) : kBadTime;
      text = scratch = time_ms == kBadTime ? fmt::to_string(value) : FormatRfc3339(time_ms);
    }
  });
  return text;
}

std::string_view ArrowColumn::WrittenTime(size_t row, std::string& scratch) const {
  std::string_view text = Text(row, scratch);
  if (LacksZone(*values_->type) && text.ends_with('Z')) text.remove_suffix(1);
  return Trim(text.substr(0, kTimeTextBytesMax + 1));
}

}  // namespace kiln::ingest

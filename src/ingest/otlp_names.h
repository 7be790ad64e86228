#pragma once

#include <string>
#include <string_view>

#include "model/metadata.h"

// OpenTelemetry's names and values, spelt as Prometheus spells them by default.
namespace kiln::ingest {

// Such as "system_cpu_time_seconds_total" for the counter "system.cpu.time" in "s". Only a true gauge, and not a sum
// that can fall, `may_be_ratio`. Empty if `name` has no letter or digit.
std::string OtlpMetricName(std::string_view name, std::string_view unit, MetricType type, bool may_be_ratio);

// Such as "bytes_per_second" for "By/s".
std::string OtlpUnitName(std::string_view unit);

// `key` is not empty.
std::string OtlpLabelName(std::string_view key);

struct OtlpAttribute {
  std::string_view key;
  std::string_view value;  // An AnyValue message.
};
// Both throw kBadInput if the message is malformed.
OtlpAttribute ReadOtlpAttribute(std::string_view message);
// As a label's value. Arrays and maps become JSON, and bytes base64.
void AppendOtlpValue(std::string& out, std::string_view message);

}  // namespace kiln::ingest

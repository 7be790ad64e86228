#include "bench/event_body.h"

#include <arrow/array/builder_dict.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <cstring>
#include <iterator>

#include "base/error.h"
#include "sim/fleet.h"

namespace kiln::bench {
namespace {

constexpr size_t kTimeDigits = 13;

struct DeviceLabels {
  explicit DeviceLabels(size_t device)
      : region(sim::kRegions[device / sim::kGpusPerHost % sim::kRegions.size()]),
        host(sim::HostName(device / sim::kGpusPerHost)),
        gpu(static_cast<int32_t>(device % sim::kGpusPerHost)) {}

  std::string_view region;
  std::string host;
  int32_t gpu;
};

template <typename Value>
Value Made(arrow::Result<Value> result) {
  KILN_CHECK(result.ok());
  return std::move(result).ValueUnsafe();
}

}  // namespace

EventBody::EventBody(const BodyShape& shape) : shape_(shape), random_(shape.first_device) {
  shape.is_arrow ? MakeArrow() : MakeJson();
}

std::string EventBody::FieldName(size_t field) { return fmt::format("field{}", field); }

std::string_view EventBody::content_type() const {
  return shape_.is_arrow ? "application/vnd.apache.arrow.stream" : "application/x-ndjson";
}

void EventBody::MakeJson() {
  const auto add_place = [&](std::string_view blank) {
    places_.push_back(static_cast<uint32_t>(bytes_.size()));
    bytes_ += blank;
  };
  for (size_t event = 0; event < events(); ++event) {
    const DeviceLabels labels(shape_.first_device + event % shape_.devices);
    bytes_ += R"({"timestamp":)";
    add_place(std::string(kTimeDigits, '1'));
    fmt::format_to(std::back_inserter(bytes_), R"(,"region":"{}","host":"{}","gpu":{})", labels.region, labels.host,
                   labels.gpu);
    for (size_t field = 0; field < shape_.fields; ++field) {
      fmt::format_to(std::back_inserter(bytes_), R"(,"{}":)", FieldName(field));
      add_place(field % 2 == 0 ? "111" : "11.1");
    }
    bytes_ += "}\n";
  }
}

void EventBody::MakeArrow() {
  arrow::StringDictionary32Builder regions;
  arrow::StringDictionary32Builder hosts;
  arrow::Int32Builder gpus;
  for (size_t event = 0; event < events(); ++event) {
    const DeviceLabels labels(shape_.first_device + event % shape_.devices);
    KILN_CHECK(regions.Append(labels.region).ok() && hosts.Append(labels.host).ok() && gpus.Append(labels.gpu).ok());
  }
  const auto rows = static_cast<int64_t>(events());
  arrow::FieldVector names;
  arrow::ArrayVector columns;
  const auto add = [&](const std::string& name, const std::shared_ptr<arrow::Array>& column) {
    names.push_back(arrow::field(name, column->type()));
    columns.push_back(column);
  };
  const auto zeros = [&](auto&& builder) {
    KILN_CHECK(builder.AppendEmptyValues(rows).ok());
    return Made(builder.Finish());
  };
  add("timestamp",
      zeros(arrow::TimestampBuilder(arrow::timestamp(arrow::TimeUnit::MILLI), arrow::default_memory_pool())));
  for (size_t field = 0; field < shape_.fields; ++field) add(FieldName(field), zeros(arrow::DoubleBuilder()));
  add("region", Made(regions.Finish()));
  add("host", Made(hosts.Finish()));
  add("gpu", Made(gpus.Finish()));

  const auto out = Made(arrow::io::BufferOutputStream::Create());
  const auto writer = Made(arrow::ipc::MakeStreamWriter(out, arrow::schema(names)));
  KILN_CHECK(writer->WriteRecordBatch(*arrow::RecordBatch::Make(arrow::schema(names), rows, columns)).ok());
  KILN_CHECK(writer->Close().ok());
  const std::shared_ptr<arrow::Buffer> written = Made(out->Finish());
  bytes_ = written->ToString();

  // Reading from memory copies nothing, and so shows where the columns lie.
  arrow::io::BufferReader in(written);
  const auto read = Made(Made(arrow::ipc::RecordBatchStreamReader::Open(&in))->Next());
  for (size_t event = 0; event < events(); ++event) {
    for (size_t column = 0; column <= shape_.fields; ++column) {
      const size_t place = read->column_data()[column]->buffers[1]->address() - written->address() + 8 * event;
      KILN_CHECK(place < bytes_.size());
      places_.push_back(static_cast<uint32_t>(place));
    }
  }
}

void EventBody::Renew(int64_t first_ms) {
  sum_ = 0;
  char* const bytes = bytes_.data();
  const uint32_t* place = places_.data();
  for (int64_t time_ms = first_ms; time_ms < first_ms + length_ms(); time_ms += shape_.tick_ms) {
    const std::string digits = std::to_string(time_ms);
    KILN_CHECK(digits.size() == kTimeDigits);
    for (size_t device = 0; device < shape_.devices; ++device) {
      char* const time = bytes + *place++;
      shape_.is_arrow ? std::memcpy(time, &time_ms, sizeof time_ms) : std::memcpy(time, digits.data(), kTimeDigits);
      for (size_t field = 0; field < shape_.fields; ++field) {
        random_ = random_ * 6364136223846793005 + 1442695040888963407;  // Knuth's, for MMIX.
        const auto value = static_cast<uint32_t>(100 + (((random_ >> 32) * 900) >> 32));
        if (field == 0) sum_ += value;
        char* const out = bytes + *place++;
        if (shape_.is_arrow) {
          const double number = field % 2 == 0 ? value : value / 10.0;
          std::memcpy(out, &number, sizeof number);
        } else {
          out[0] = static_cast<char>('0' + value / 100);
          out[1] = static_cast<char>('0' + value / 10 % 10);
          out[2 + field % 2] = static_cast<char>('0' + value % 10);
        }
      }
    }
  }
}

}  // namespace kiln::bench

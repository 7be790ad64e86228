#include "ingest/testing.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <snappy.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "ingest/event_settings.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {

std::string SampleLine(std::string_view metric, std::string_view label_key, double value, int64_t time_ms) {
  std::vector<Label> labels;
  ForEachLabel(label_key, [&](Label label) { labels.push_back(label); });
  std::string key;
  AppendLabelKey(labels, key);
  EXPECT_EQ(key, label_key);
  CheckMetricName(metric);
  EXPECT_LE(std::abs(time_ms), kTimeMsMax);

  labels.push_back({kMetricNameLabel, metric});
  const bool odd_nan = std::isnan(value) && BitsOf(value) != BitsOf(NAN);
  return fmt::format("{} {} @{}", FormatSeries(labels),
                     odd_nan ? fmt::format("nan:{:x}", BitsOf(value)) : fmt::to_string(value), time_ms);
}

void RecordingSink::Write(const Batch& batch) {
  ASSERT_GT(batch.events(), 0);
  ASSERT_EQ(batch.event_ends.back(), batch.samples());
  ++batches;
  largest_batch = std::max(largest_batch, batch.samples());
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    ASSERT_LT(batch.event_labels[event], batch.label_keys.size());
    for (; field < batch.event_ends[event]; ++field) {
      ASSERT_LT(batch.field_metrics[field], batch.metrics.size());
      lines.push_back(SampleLine(batch.metrics[batch.field_metrics[field]], batch.label_keys[batch.event_labels[event]],
                                 batch.field_values[field], batch.event_times_ms[event]));
    }
  }
}

Decoded DecodeWith(const Decoder& decoder) {
  RecordingSink sink;
  Report report = decoder(sink);
  EXPECT_EQ(report.samples, sink.lines.size());
  std::ranges::sort(sink.lines);
  return {std::move(sink.lines), std::move(report)};
}

Decoded Decode(std::string_view body, EventOptions options) {
  options.now_ms = kTestNowMs;
  return DecodeWith([&](Sink& sink) { return DecodeEvents(body, options, sink); });
}

EventOptions Settings(const std::vector<std::string>& flags) {
  EventOptions options;
  ReadEventSettings(
      [&](std::string_view name) {
        std::vector<std::string> values;
        for (const std::string& flag : flags) {
          if (flag.starts_with(std::string(name) + '=')) values.push_back(flag.substr(name.size() + 1));
        }
        return values;
      },
      options);
  return options;
}

Lines SamplesOf(std::string_view body, const EventOptions& options) {
  Decoded decoded = Decode(body, options);
  EXPECT_TRUE(decoded.report.ok()) << decoded.report.Summary() << " in " << body.substr(0, 300);
  return std::move(decoded.lines);
}

std::string RefusalBy(const Decoder& decoder, ErrorKind kind) {
  RecordingSink sink;
  try {
    return "not refused: " + decoder(sink).Summary();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_EQ(sink.batches, 0);
    return error.what();
  }
}

std::string RefusalOf(std::string_view body, const EventOptions& options) {
  return RefusalBy([&](Sink& sink) { return DecodeEvents(body, options, sink); });
}

bool IsRefused(const Decoder& decoder) {
  const Decoder checked = [&](Sink& sink) {
    Report report = decoder(sink);
    EXPECT_EQ(report.samples, static_cast<RecordingSink&>(sink).lines.size());
    return report;
  };
  return !RefusalBy(checked).starts_with("not refused: ");
}

std::string Gzip(std::string_view bytes) {
  z_stream zlib = {};
  KILN_CHECK(deflateInit2(&zlib, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string input(bytes);
  std::string out(deflateBound(&zlib, bytes.size()), '\0');
  zlib.next_in = reinterpret_cast<Bytef*>(input.data());
  zlib.avail_in = input.size();
  zlib.next_out = reinterpret_cast<Bytef*>(out.data());
  zlib.avail_out = out.size();
  KILN_CHECK(deflate(&zlib, Z_FINISH) == Z_STREAM_END);
  out.resize(zlib.total_out);
  deflateEnd(&zlib);
  return out;
}

std::string Snappy(std::string_view bytes) {
  std::string out;
  snappy::Compress(bytes.data(), bytes.size(), &out);
  return out;
}

std::string BytesField(int number, std::string_view bytes) {
  std::string out;
  AppendVarint(out, number << 3 | 2);
  AppendString(out, bytes);
  return out;
}

std::string VarintField(int number, uint64_t value) {
  std::string out;
  AppendVarint(out, number << 3);
  AppendVarint(out, value);
  return out;
}

std::string Fixed64Field(int number, uint64_t bits) {
  std::string out;
  AppendVarint(out, number << 3 | 1);
  AppendFixed(out, bits);
  return out;
}

std::string Mutated(std::string bytes, std::mt19937_64& random) {
  constexpr std::string_view kSyntax = "{}[]\",:;\\\n\r\t -.e0#%";
  for (uint64_t edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random() % bytes.size();
    const uint64_t kind = random() % 9;
    if (kind < 2) {
      bytes[at] = static_cast<char>(random());
    } else if (kind < 5) {
      bytes.insert(at, 1, kSyntax[random() % kSyntax.size()]);
    } else if (kind < 7) {
      bytes.erase(at, 1 + random() % 4);
    } else if (kind < 8) {
      bytes.insert(random() % bytes.size(), bytes.substr(at, random() % 20));
    } else {
      bytes.resize(at);
    }
  }
  return bytes;
}

}  // namespace kiln::ingest

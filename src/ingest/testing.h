#pragma once

#include <cstddef>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ingest/events.h"

// For the tests of the ways in.
namespace kiln::ingest {

inline constexpr int64_t kTestNowMs = 777;

using Lines = std::vector<std::string>;

// Checks each batch's invariants, and keeps each sample as a line such as `util{gpu="3"} 97 @1000`. The value has the
// shortest digits that tell it from any other; a NaN is "nan", with its bits unless it is the ordinary one.
struct RecordingSink : Sink {
  void Write(const Batch& batch) override;

  Lines lines;
  size_t batches = 0;
  size_t largest_batch = 0;
};

std::string SampleLine(std::string_view metric, std::string_view label_key, double value, int64_t time_ms);

struct Decoded {
  Lines lines;  // Sorted.
  Report report;
};
Decoded Decode(std::string_view body, EventOptions options = {});

// The options that flags give, each written as "name=value".
EventOptions Settings(const std::vector<std::string>& flags);

// The sorted samples of a body that must have no bad event.
Lines SamplesOf(std::string_view body, const EventOptions& options = {});

// The message of the kBadInput that the body must be refused with, before anything is stored.
std::string RefusalOf(std::string_view body, const EventOptions& options = {});

using Decoder = std::function<Report(Sink& sink)>;
// As Decode and RefusalOf, for any decoder.
Decoded DecodeWith(const Decoder& decoder);
std::string RefusalBy(const Decoder& decoder, ErrorKind kind = ErrorKind::kBadInput);
// For damaged input: checks that it is either reported on or refused with nothing stored, and says which.
bool IsRefused(const Decoder& decoder);

std::string Gzip(std::string_view bytes);
std::string Snappy(std::string_view bytes);

// One field of a protobuf message.
std::string BytesField(int number, std::string_view bytes);
std::string VarintField(int number, uint64_t value);
std::string Fixed64Field(int number, uint64_t bits);

// With a few bytes changed, dropped, repeated or cut off.
std::string Mutated(std::string bytes, std::mt19937_64& random);

}  // namespace kiln::ingest

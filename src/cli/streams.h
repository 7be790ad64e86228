#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "stream/consumer.h"
#include "stream/kafka.h"

namespace kiln::cli {

std::vector<Flag> StreamFlags();

// Throws UsageError if any of `flags` is given without what it needs.
void RequireFor(const Arguments& arguments, std::initializer_list<std::string_view> flags, bool is_given,
                std::string_view needed);

// From a flag such as --kafka. Throws UsageError.
std::string KafkaBrokersOf(const Arguments& arguments, std::string_view flag);
// From the two flags whose names start with that one's. Throws kBadInput.
std::vector<stream::KafkaSetting> KafkaSettingsOf(const Arguments& arguments, const std::string& flag);
// From --kafka and the flags for its settings. Throws UsageError or kBadInput.
stream::KafkaOptions KafkaOptionsOf(const Arguments& arguments, stream::Subscription subscription);

struct Streams {
  std::string protocol;  // "kafka" or "pulsar"
  std::unique_ptr<stream::Source> source;
  stream::ConsumerOptions options;
};

// Empty unless a broker is given. Throws UsageError if a setting is wrong. Nothing is read yet.
std::optional<Streams> OpenStreams(const Arguments& arguments);

}  // namespace kiln::cli

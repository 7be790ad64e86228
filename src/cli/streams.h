#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "stream/consumer.h"

namespace kiln::cli {

std::vector<Flag> StreamFlags();

struct Streams {
  std::string protocol;  // "kafka" or "pulsar"
  std::unique_ptr<stream::Source> source;
  stream::ConsumerOptions options;
};

// Empty unless a broker is given. Throws UsageError if a setting is wrong. Nothing is read yet.
std::optional<Streams> OpenStreams(const Arguments& arguments);

}  // namespace kiln::cli

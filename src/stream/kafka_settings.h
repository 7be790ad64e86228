#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::stream {

// A property of librdkafka. Its value may be a secret, and so may the name of a malformed one.
struct KafkaSetting {
  std::string name;
  std::string value;
  std::string origin;  // For messages, such as "kafka.properties, line 3".
};

// Both throw kBadInput, whose message shows none of the text.

// "a=1,b=x,y": an item without `=` belongs to the value before it.
std::vector<KafkaSetting> ParseKafkaSettings(std::string_view list, std::string_view origin);
// A `name=value` on each line, or a comment after `#` or `!`.
std::vector<KafkaSetting> ReadKafkaSettings(const std::filesystem::path& path);

}  // namespace kiln::stream

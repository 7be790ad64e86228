#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stream/kafka_settings.h"
#include "stream/source.h"

namespace kiln::stream {

struct KafkaOptions {
  std::string brokers;  // "host:port,host:port"
  Subscription subscription;
  std::vector<KafkaSetting> settings;  // A later one wins.
};

// Throws kBadInput unless a topic can have that name.
void CheckKafkaTopic(std::string_view name);

// Throws kBadInput if a setting or a topic's name is wrong. It does not wait for a broker.
std::unique_ptr<Source> OpenKafka(const KafkaOptions& options);

}  // namespace kiln::stream

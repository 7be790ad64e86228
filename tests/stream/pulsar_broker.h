#pragma once

#include <pulsar/Client.h>

#include <atomic>
#include <map>
#include <set>

#include "broker.h"

namespace kiln::end_to_end {

// After KILN_NEEDS_PEERS("pulsar"): a standalone Pulsar.
class PulsarBroker : public Broker {
 public:
  PulsarBroker();
  ~PulsarBroker() override;

  // One that it takes. It also lets in clients that show none.
  static std::string Token();

  Words Flags() const override { return {"--pulsar", "pulsar://" + address_}; }
  void CreateTopic(const std::string& topic, int partitions) override;
  void Send(const std::string& topic, int partition, const stream::Message& message) override;
  void Flush() override;
  std::vector<stream::Message> Read(const std::string& topic, int partition) override;
  void CrashAndRestart() override;

 private:
  std::string NameOf(const std::string& topic, int partition) const;

  const std::string address_ = FreeAddress();
  const std::string web_address_ = FreeAddress();
  const uint16_t bookie_port_ = FreeLoopbackPort();
  std::atomic<size_t> unconfirmed_ = 0;
  std::optional<pulsar::Client> client_;
  std::set<std::string> partitioned_;
  std::map<std::string, pulsar::Producer> producers_;
};

}  // namespace kiln::end_to_end

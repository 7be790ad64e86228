#pragma once

#include <string>
#include <string_view>

#include "broker.h"
#include "harness.h"

// What must hold with either kind of broker.
namespace kiln::end_to_end {

inline constexpr int64_t kStreamStartMs = 1'700'000'000'000;

// `kiln serve` on a folder of its own.
class Consuming {
 public:
  Consuming(const Words& source, const Words& flags);

  Server& server() { return *server_; }
  std::string Log() { return server_->process().Errors(); }
  // With an orderly stop.
  void Restart(const std::function<void()>& meanwhile = [] {});
  // The sum of the samples at /metrics whose lines start so. Negative if there is none.
  double Metric(std::string_view start);
  // The sum of the query's result, an hour after kStreamStartMs.
  double Value(const std::string& query);

 private:
  TemporaryDirectory directory_;
  const Words words_;
  std::optional<Server> server_;
};

void CheckFormatsAndDeadLetters(Broker& broker);
void CheckCrashesOfKilnAndBroker(Broker& broker);
// It leaves the broker dead.
void CheckStopAfterCrashOfBroker(Broker& broker);

}  // namespace kiln::end_to_end

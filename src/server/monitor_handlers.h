#pragma once

#include <string>

#include "server/call.h"

namespace kiln::server {

// What scrapes and evaluates rules, as the routes see it. Thread-safe.
class Monitor {
 public:
  virtual ~Monitor() = default;

  // The configuration in force, as YAML, without its secrets.
  virtual std::string ConfigText() const = 0;
  // Reads the configuration again. If that throws, the old one stays in force.
  virtual void Reload() = 0;
};

// With no monitor attached, these answer as a Prometheus with an empty configuration does.
Response HandleTargets(const Call& call);
Response HandleTargetMetadata(const Call& call);
Response HandleScrapePools(const Call& call);
Response HandleRules(const Call& call);
Response HandleAlerts(const Call& call);
Response HandleAlertmanagers(const Call& call);
Response HandleConfig(const Call& call);
Response HandleReload(const Call& call);

}  // namespace kiln::server

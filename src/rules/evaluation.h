#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/time.h"
#include "rules/alerts.h"
#include "rules/options.h"
#include "rules/output.h"
#include "rules/rule_file.h"

namespace kiln::rules {

// Finds what one rule gives at one time, and changes nothing. Its methods throw as promql::Evaluate does, and
// kExecution for a result that a rule cannot have. The timeout counts from its construction. Borrows its arguments.
class Evaluation {
 public:
  Evaluation(const Options& options, const Settings& settings, const RuleDefinition& rule,
             std::function<bool()> is_abandoned)
      : options_(options), settings_(settings), rule_(rule), is_abandoned_(std::move(is_abandoned)) {}

  // For a recording rule.
  void Record(int64_t query_time_ms, Output& output) const;
  // For an alerting rule. A template that fails gives a text that says why.
  Findings Find(int64_t query_time_ms, int64_t time_ms) const;

 private:
  void CheckStillWanted() const;
  // Calls `visit` with the sorted labels and the value of each series.
  void Query(const std::string& text, int64_t time_ms,
             const std::function<void(std::vector<Label>&, double)>& visit) const;
  std::vector<Sample> Samples(const std::string& text, int64_t time_ms) const;

  const Options& options_;
  const Settings& settings_;
  const RuleDefinition& rule_;
  std::function<bool()> is_abandoned_;
  Stopwatch stopwatch_;
};

}  // namespace kiln::rules

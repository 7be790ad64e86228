#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "config/yaml.h"
#include "rules/templates/value.h"

namespace kiln::rules {

using config::LabelSet;

// One series of an instant query's result.
struct Sample {
  LabelSet labels;  // With `__name__`.
  double value = 0;
};

// What the templates of one evaluation of a rule share. Not thread-safe.
struct TemplateContext {
  int64_t time_ms = 0;
  LabelSet external_labels;
  std::string external_url;
  // An instant query at `time_ms`.
  std::function<std::vector<Sample>(const std::string& text)> query;

  // So that a query which every alert's template makes runs once.
  std::map<std::string, templates::Value> answers;
};

}  // namespace kiln::rules

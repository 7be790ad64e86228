#pragma once

#include <string>
#include <vector>

#include "config/yaml.h"
#include "promql/result_json.h"

namespace kiln::scrape {

// As an object.
inline std::string LabelsJson(const config::LabelSet& labels) {
  std::vector<Label> list;
  list.reserve(labels.size());
  for (const auto& [name, value] : labels) list.push_back({name, value});
  std::string json;
  promql::AppendJsonLabels(json, list);
  return json;
}

}  // namespace kiln::scrape

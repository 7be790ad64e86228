#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "config/yaml.h"

namespace kiln::config {

// A mapping in a prometheus.yml. It knows where relative paths start, and where notices go.
class Section : public YamlMap {
 public:
  // Borrows `notices`.
  Section(Yaml mapping, std::string what, std::filesystem::path folder, std::vector<Notice>& notices)
      : YamlMap(std::move(mapping), std::move(what)), folder_(std::move(folder)), notices_(notices) {}

  Section Nested(Yaml mapping, std::string what) const {
    return {std::move(mapping), std::move(what), folder_, notices_};
  }
  // Empty if the key is absent or null.
  std::optional<Section> TakeSection(std::string_view key) {
    std::optional<Yaml> value = Take(key);
    if (!value || value->IsNull()) return std::nullopt;
    return Nested(std::move(*value), std::string(key));
  }
  // A list of mappings, none of them null.
  std::vector<Section> TakeSections(std::string_view key) {
    std::vector<Section> sections;
    for (Yaml& item : TakeItems(key)) {
      if (item.IsNull()) At(key).Fail(std::string(key) + " has an empty item");
      sections.push_back(Nested(std::move(item), "an item of " + std::string(key)));
    }
    return sections;
  }

  std::filesystem::path PathOf(const Yaml& value) const {
    return value.Text().empty() ? std::filesystem::path() : (folder_ / value.Text()).lexically_normal();
  }

  void Notify(std::string_view key, std::string_view what, std::string_view consequence) {
    notices_.push_back({At(key).Where(), std::string(what), std::string(consequence)});
  }
  // Takes keys that Prometheus knows and Kiln lacks, and gives notice of those that are there.
  void TakeUnsupported(std::initializer_list<std::string_view> keys, std::string_view consequence) {
    for (const std::string_view key : keys) {
      if (Take(key)) Notify(key, key, consequence);
    }
  }

 private:
  std::filesystem::path folder_;
  std::vector<Notice>& notices_;
};

// Takes the keys of Prometheus's HTTP client, which stand among those of a job or of another section.
net::HttpOptions TakeHttpOptions(Section& section);

// A mapping of names to lists of values, sorted by name.
net::Fields ReadListsByName(const Yaml& yaml);

}  // namespace kiln::config

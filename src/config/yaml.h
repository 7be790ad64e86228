#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::config {

inline constexpr uint64_t kYamlBytesMax = 64 << 20;

// Names and values of labels or annotations.
using LabelSet = std::map<std::string, std::string, std::less<>>;

// A value in a YAML file, with aliases and merge keys resolved. All that fails throws kBadInput, with a message that
// starts "FILE:LINE:COLUMN: ". Null reads as empty, zero or false, as it does in Prometheus. Cheap to copy.
class Yaml {
 public:
  // An empty file is null. Refuses a key given twice, a second document, and aliases that inflate it beyond reason.
  static Yaml Load(const std::filesystem::path& path);
  // `name` stands for the file in messages.
  static Yaml Parse(std::string_view text, std::string name);

  bool IsNull() const;
  bool IsMapping() const;
  bool IsList() const;

  // Any scalar, as it was written.
  const std::string& Text() const;
  bool Bool() const;
  int64_t Integer() const;
  // An integer that is not negative.
  uint64_t Count() const;
  int64_t DurationMs() const;
  std::vector<Yaml> Items() const;
  std::vector<std::string> Texts() const;
  // Keys and values, in the file's order.
  std::vector<std::pair<Yaml, Yaml>> Entries() const;
  LabelSet TextMap() const;

  // "FILE:LINE:COLUMN"
  std::string Where() const;
  [[noreturn]] void Fail(std::string_view message) const;

 private:
  struct Node;
  struct Document;
  class Builder;
  Yaml(std::shared_ptr<const Document> document, const Node* node) : document_(std::move(document)), node_(node) {}

  std::shared_ptr<const Document> document_;
  const Node* node_;
};

// Reads a mapping whose keys are known: take each one, then call Finish.
class YamlMap {
 public:
  // `what` names it in messages, such as "a rule group".
  YamlMap(Yaml mapping, std::string what);

  // Empty if the key is absent.
  std::optional<Yaml> Take(std::string_view key);
  // Fails if it is absent or null.
  Yaml Require(std::string_view key);
  // These leave `value` as it is if the key is absent.
  void Read(std::string_view key, std::string& value);
  void Read(std::string_view key, bool& value);
  void Read(std::string_view key, uint64_t& value);
  void Read(std::string_view key, std::vector<std::string>& value);
  void Read(std::string_view key, LabelSet& value);
  void ReadDuration(std::string_view key, int64_t& value_ms);
  // None if the key is absent.
  std::vector<Yaml> TakeItems(std::string_view key);

  // Fails at the first key that was not asked for, and suggests a similar one that was.
  void Finish() const;

  // The key itself, for its place, or the whole mapping if it is absent.
  const Yaml& At(std::string_view key) const;
  const Yaml& yaml() const { return mapping_; }

 private:
  Yaml mapping_;
  std::string what_;
  std::vector<std::pair<Yaml, Yaml>> entries_;
  std::vector<std::string> known_;
};

}  // namespace kiln::config

#include "config/yaml.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <numeric>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/time.h"
#include "ingest/text.h"
#include "net/read_file.h"

namespace kiln::config {
namespace {

using ingest::Excerpt;

size_t EditDistance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : left) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < right.size(); ++j) {
      const size_t replaced = diagonal + (c == right[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({row[j] + 1, row[j + 1] + 1, replaced}));
    }
  }
  return row.back();
}

// yaml-cpp lets a quote that is never closed swallow the rest of a file, unless that ends inside a line. So it is made
// to end inside a comment.
std::string ForParser(std::string_view text) {
  using namespace std::string_literals;
  if (text.starts_with("\xff\xfe")) return std::string(text) + "\n\0#\0"s;  // UTF-16, in either order.
  if (text.starts_with("\xfe\xff")) return std::string(text) + "\0\n\0#"s;
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  return lines + (lines.ends_with('\n') ? "#" : "\n#");
}

// Points to what an editor does not show, on the line of the fault or the one before.
std::string Explain(const YAML::Exception& error, std::string_view text) {
  if (error.msg == YAML::ErrorMsg::BAD_FILE) return "it is nested too deeply";
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return "a quote is not closed";
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (number < error.mark.line || number > error.mark.line + 1) continue;
    if (absl::StrContains(line.substr(0, line.find_first_not_of(" \t")), '\t')) {
      return fmt::format("{}; line {} is indented with a tab, and YAML takes only spaces", error.msg, number);
    }
    if (absl::StrContains(line, "\u00a0")) return fmt::format("{}; line {} has a no-break space", error.msg, number);
  }
  return error.msg;
}

}  // namespace

struct Yaml::Node {
  enum class Kind { kNull, kScalar, kList, kMapping };

  Kind kind = Kind::kNull;
  YAML::Mark mark;
  std::string text;
  bool is_plain = false;              // Neither quoted nor tagged.
  std::vector<const Node*> children;  // A mapping's are keys and values in turn.
  uint64_t weight = 0;                // About its size with all aliases written out; 0 until it has ended.

  std::string_view KindName() const {
    return kind == Kind::kList ? "a list" : kind == Kind::kMapping ? "a mapping" : "a single value";
  }
};

struct Yaml::Document {
  std::string name;
  std::deque<Node> nodes;
};

// An alias shares its anchor's node, so memory follows the file's size. The weights bound the work of those who read.
class Yaml::Builder : public YAML::EventHandler {
 public:
  Builder(Document& document, size_t text_bytes) : nodes_(document.nodes), weight_max_((16 << 20) + 32 * text_bytes) {}

  const Node* root() { return root_ != nullptr ? root_ : &nodes_.emplace_back(); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a token that can start nothing, the parser would give empty documents for ever.
    if (std::exchange(document_position_, mark.pos) == mark.pos) throw YAML::Exception(mark, "unexpected character");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Open(Node::Kind::kNull, mark, anchor);
    Close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (!ingest::IsUtf8(value)) throw YAML::Exception(mark, "this is not UTF-8; save the file in that encoding");
    Node& node = Open(Node::Kind::kScalar, mark, anchor);
    node.text = value;
    node.is_plain = tag == "?";
    weight_ += value.size();
    Close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Node* node = anchors_.at(anchor);
    if (node->weight == 0) throw YAML::Exception(mark, "an alias stands inside its own anchor");
    weight_ += node->weight;
    if (weight_ > weight_max_) throw YAML::Exception(mark, "aliases make this file too large");
    Attach(node);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(Node::Kind::kList, mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(Node::Kind::kMapping, mark, anchor);
  }
  void OnMapEnd() override {
    Merge(*open_.back().first);
    Close();
  }

 private:
  Node& Open(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    Node& node = nodes_.emplace_back(Node{.kind = kind, .mark = mark});
    if (anchor != YAML::NullAnchor) anchors_[anchor] = &node;
    open_.emplace_back(&node, weight_);
    weight_ += 8;
    return node;
  }

  void Close() {
    const auto [node, weight_before] = open_.back();
    open_.pop_back();
    node->weight = weight_ - weight_before;
    Attach(node);
  }

  void Attach(const Node* node) {
    if (!open_.empty()) {
      open_.back().first->children.push_back(node);
    } else if (node->kind != Node::Kind::kNull) {
      if (root_ != nullptr)
        throw YAML::Exception(node->mark, "a second document starts here; a file may hold only one");
      root_ = node;
    }
  }

  // A mapping's own keys win over merged ones, and those of an earlier source over those of a later one.
  static void Merge(Node& mapping) {
    std::vector<const Node*> entries;
    std::vector<const Node*> sources;
    std::unordered_set<std::string_view> keys;
    for (size_t i = 0; i < mapping.children.size(); i += 2) {
      const Node* key = mapping.children[i];
      const Node* value = mapping.children[i + 1];
      if (key->kind == Node::Kind::kList || key->kind == Node::Kind::kMapping) {
        throw YAML::Exception(key->mark, "a key must be a single value; put text that starts with { or [ in quotes");
      }
      if (key->is_plain && key->text == "<<") {
        if (value->kind != Node::Kind::kList) sources.push_back(value);
        if (value->kind == Node::Kind::kList)
          sources.insert(sources.end(), value->children.begin(), value->children.end());
      } else if (keys.insert(key->text).second) {
        entries.insert(entries.end(), {key, value});
      } else {
        throw YAML::Exception(key->mark, fmt::format("key {} is given twice", Excerpt(key->text)));
      }
    }
    for (const Node* source : sources) {
      if (source->kind != Node::Kind::kMapping)
        throw YAML::Exception(source->mark, "only a mapping can be merged with <<");
      for (size_t i = 0; i < source->children.size(); i += 2) {
        if (!keys.insert(source->children[i]->text).second) continue;
        entries.insert(entries.end(), {source->children[i], source->children[i + 1]});
      }
    }
    mapping.children = std::move(entries);
  }

  std::deque<Node>& nodes_;
  const uint64_t weight_max_;
  uint64_t weight_ = 0;
  int document_position_ = -1;
  std::vector<std::pair<Node*, uint64_t>> open_;  // With the weight of all before them.
  std::unordered_map<YAML::anchor_t, const Node*> anchors_;
  const Node* root_ = nullptr;
};

Yaml Yaml::Load(const std::filesystem::path& path) {
  std::string text;
  try {
    text = net::ReadFile(path, kYamlBytesMax);
  } catch (const Error& error) {
    throw Error(ErrorKind::kBadInput, error.what());
  }
  return Parse(text, path.string());
}

Yaml Yaml::Parse(std::string_view text, std::string name) {
  const auto document = std::make_shared<Document>();
  document->name = std::move(name);
  Builder builder(*document, text.size());
  std::istringstream stream(ForParser(text));
  try {
    for (YAML::Parser parser(stream); parser.HandleNextDocument(builder);) continue;
  } catch (const YAML::Exception& error) {
    throw Error(ErrorKind::kBadInput, fmt::format("{}:{}:{}: {}", document->name, error.mark.line + 1,
                                                  error.mark.column + 1, Explain(error, text)));
  }
  return {document, builder.root()};
}

bool Yaml::IsNull() const { return node_->kind == Node::Kind::kNull; }

bool Yaml::IsMapping() const { return node_->kind == Node::Kind::kMapping; }

bool Yaml::IsList() const { return node_->kind == Node::Kind::kList; }

const std::string& Yaml::Text() const {
  if (!IsNull() && node_->kind != Node::Kind::kScalar) {
    Fail(fmt::format("expected a single value, not {}", node_->KindName()));
  }
  return node_->text;
}

bool Yaml::Bool() const {
  if (ingest::IsOneOf(Text(), {"true", "yes", "on", "y"})) return true;
  if (IsNull() || ingest::IsOneOf(Text(), {"false", "no", "off", "n"})) return false;
  Fail(fmt::format("expected true or false, not {}", Excerpt(Text())));
}

// As YAML 1.1 has them: 1_000, 0x10, 010 in octal, and 1e3.
int64_t Yaml::Integer() const {
  if (IsNull()) return 0;
  const std::string plain = absl::StrReplaceAll(Text(), {{"_", ""}});
  std::string_view digits = plain;
  const bool is_negative = ingest::Take(digits, "-");
  if (!is_negative) ingest::Take(digits, "+");
  const int base = ingest::Take(digits, "0x")                              ? 16
                   : ingest::Take(digits, "0b")                            ? 2
                   : ingest::Take(digits, "0o") || digits.starts_with('0') ? 8
                                                                           : 10;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error == std::errc() && end == digits.end() && !digits.starts_with('-')) return is_negative ? -value : value;
  double real = 0;
  if (absl::SimpleAtod(plain, &real) && real == std::trunc(real) && std::abs(real) < 0x1p63) {
    return static_cast<int64_t>(real);
  }
  Fail(fmt::format("expected a whole number, not {}", Excerpt(Text())));
}

uint64_t Yaml::Count() const {
  if (Integer() < 0) Fail(fmt::format("expected a number that is not negative, not {}", Text()));
  return Integer();
}

int64_t Yaml::DurationMs() const {
  if (IsNull()) return 0;
  if (const std::optional<int64_t> duration_ms = ParseDuration(Text())) return *duration_ms;
  Fail(fmt::format("expected a duration such as 15s, 500ms or 1h30m, not {}", Excerpt(Text())));
}

std::vector<Yaml> Yaml::Items() const {
  if (!IsNull() && node_->kind != Node::Kind::kList) Fail(fmt::format("expected a list, not {}", node_->KindName()));
  std::vector<Yaml> items;
  items.reserve(node_->children.size());
  for (const Node* child : node_->children) items.push_back({document_, child});
  return items;
}

std::vector<std::string> Yaml::Texts() const {
  std::vector<std::string> texts;
  for (const Yaml& item : Items()) texts.push_back(item.Text());
  return texts;
}

std::vector<std::pair<Yaml, Yaml>> Yaml::Entries() const {
  if (!IsNull() && node_->kind != Node::Kind::kMapping) {
    Fail(fmt::format("expected a mapping of keys to values, not {}", node_->KindName()));
  }
  std::vector<std::pair<Yaml, Yaml>> entries;
  for (size_t i = 0; i < node_->children.size(); i += 2) {
    entries.emplace_back(Yaml(document_, node_->children[i]), Yaml(document_, node_->children[i + 1]));
  }
  return entries;
}

LabelSet Yaml::TextMap() const {
  LabelSet map;
  for (const auto& [key, value] : Entries()) {
    if (key.Text().empty()) key.Fail("a name cannot be empty");
    map.emplace(key.Text(), value.Text());
  }
  return map;
}

std::string Yaml::Where() const {
  return fmt::format("{}:{}:{}", document_->name, node_->mark.line + 1, node_->mark.column + 1);
}

void Yaml::Fail(std::string_view message) const {
  throw Error(ErrorKind::kBadInput, fmt::format("{}: {}", Where(), message));
}

YamlMap::YamlMap(Yaml mapping, std::string what)
    : mapping_(std::move(mapping)), what_(std::move(what)), entries_(mapping_.Entries()) {}

std::optional<Yaml> YamlMap::Take(std::string_view key) {
  known_.emplace_back(key);
  for (const auto& [name, value] : entries_) {
    if (name.Text() == key) return value;
  }
  return std::nullopt;
}

Yaml YamlMap::Require(std::string_view key) {
  std::optional<Yaml> value = Take(key);
  if (!value || value->IsNull()) At(key).Fail(fmt::format("{} needs {}", what_, key));
  return std::move(*value);
}

void YamlMap::Read(std::string_view key, std::string& value) {
  if (const auto yaml = Take(key)) value = yaml->Text();
}

void YamlMap::Read(std::string_view key, bool& value) {
  if (const auto yaml = Take(key)) value = yaml->Bool();
}

void YamlMap::Read(std::string_view key, uint64_t& value) {
  if (const auto yaml = Take(key)) value = yaml->Count();
}

void YamlMap::Read(std::string_view key, std::vector<std::string>& value) {
  if (const auto yaml = Take(key)) value = yaml->Texts();
}

void YamlMap::Read(std::string_view key, LabelSet& value) {
  if (const auto yaml = Take(key)) value = yaml->TextMap();
}

void YamlMap::ReadDuration(std::string_view key, int64_t& value_ms) {
  if (const auto yaml = Take(key)) value_ms = yaml->DurationMs();
}

std::vector<Yaml> YamlMap::TakeItems(std::string_view key) {
  const auto yaml = Take(key);
  return yaml ? yaml->Items() : std::vector<Yaml>();
}

void YamlMap::Finish() const {
  for (const auto& entry : entries_) {
    const std::string& key = entry.first.Text();
    if (std::ranges::find(known_, key) != known_.end()) continue;
    const auto distance = [&](const std::string& known) { return EditDistance(key.substr(0, 100), known); };
    const auto nearest = std::ranges::min_element(known_, {}, distance);
    const bool is_near = nearest != known_.end() && distance(*nearest) <= std::min<size_t>(2, key.size() / 2);
    entry.first.Fail(fmt::format("unknown key {} in {}{}", Excerpt(key), what_,
                                 is_near ? fmt::format("; did you mean {}?", *nearest) : ""));
  }
}

const Yaml& YamlMap::At(std::string_view key) const {
  for (const auto& entry : entries_) {
    if (entry.first.Text() == key) return entry.first;
  }
  return mapping_;
}

}  // namespace kiln::config

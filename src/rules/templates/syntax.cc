#include "rules/templates/syntax.h"

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>
#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "promql/text.h"
#include "rules/templates/unicode.h"

namespace kiln::rules::templates {
namespace {

constexpr int kNestingMax = 50;
constexpr size_t kVariablesMax = 256;
constexpr std::string_view kSpaces = " \t\r\n";

bool IsSpace(char c) { return kSpaces.find(c) != std::string_view::npos; }
bool IsNameByte(char c) { return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c); }

// As Go reads a constant: it is a float if it is written as one.
std::optional<Value> ParseNumber(std::string text) {
  std::erase(text, '_');
  absl::AsciiStrToLower(&text);
  std::string_view digits = text;
  const bool negative = absl::ConsumePrefix(&digits, "-");
  if (!negative) absl::ConsumePrefix(&digits, "+");
  const char* const end = digits.data() + digits.size();
  if (digits.find_first_of(digits.starts_with("0x") ? ".p" : ".e") != std::string_view::npos) {
    double number = 0;
    const auto [stop, error] = absl::from_chars(digits.data(), end, number);
    if (error != std::errc() || stop != end) return std::nullopt;
    return negative ? -number : number;
  }
  int base = digits.starts_with('0') ? 8 : 10;
  if (absl::ConsumePrefix(&digits, "0x")) {
    base = 16;
  } else if (absl::ConsumePrefix(&digits, "0b")) {
    base = 2;
  } else {
    absl::ConsumePrefix(&digits, "0o");
  }
  int64_t integer = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, integer, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return negative ? -integer : integer;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text), counted_(text.data()) {
    variables_.insert(variables_.end(), kAlertVariables.begin(), kAlertVariables.end());
  }

  Program Run() {
    const std::string_view ending = ReadList(program_.body);
    if (!ending.empty()) Fail(fmt::format("unexpected {{{{{}}}}}", ending));
    return std::move(program_);
  }

 private:
  int Line() {
    line_ += static_cast<int>(std::count(counted_, rest_.data(), '\n'));
    counted_ = rest_.data();
    return line_;
  }

  [[noreturn]] void Fail(std::string_view why) {
    throw Error(ErrorKind::kBadInput, fmt::format("line {} of the template: {}", Line(), why));
  }

  [[noreturn]] void FailUnexpected() {
    if (rest_.empty()) Fail("unclosed action");
    Fail("unexpected " + promql::Quoted(rest_.substr(0, std::min<size_t>(rest_.find_first_of(kSpaces, 1), 20))));
  }

  void Descend() {
    if (++depth_ > kNestingMax) Fail(fmt::format("it nests more than {} deep", kNestingMax));
  }

  bool Take(std::string_view prefix) { return absl::ConsumePrefix(&rest_, prefix); }

  template <typename Accepts>
  std::string_view TakeWhile(const Accepts& accepts) {
    const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, accepts));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool TakeWord(std::string_view word) {
    return (rest_.size() <= word.size() || !IsNameByte(rest_[word.size()])) && Take(word);
  }

  bool AtTrimmingClose() const { return !rest_.empty() && IsSpace(rest_[0]) && rest_.substr(1).starts_with("-}}"); }
  bool AtClose() const { return rest_.starts_with("}}") || AtTrimmingClose(); }

  // It leaves the space that belongs to a trim marker.
  void SkipSpaces() {
    while (!rest_.empty() && IsSpace(rest_[0]) && !AtTrimmingClose()) rest_.remove_prefix(1);
  }

  void Close() {
    SkipSpaces();
    if (AtTrimmingClose()) {
      rest_.remove_prefix(4);
      TakeWhile(IsSpace);
    } else if (!Take("}}")) {
      FailUnexpected();
    }
  }

  // Reads up to and including the next `{{`. False if there is none.
  bool ReadText(std::vector<Node>& nodes) {
    std::string_view text = rest_.substr(0, rest_.find("{{"));
    rest_.remove_prefix(text.size());
    const bool opened = Take("{{");
    if (rest_.size() >= 2 && rest_[0] == '-' && IsSpace(rest_[1])) {
      rest_.remove_prefix(2);
      text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    }
    if (!text.empty()) nodes.push_back({.line = Line(), .text = std::string(text)});
    return opened;
  }

  void SkipComment() {
    const size_t end = rest_.find("*/");
    if (end == std::string_view::npos) Fail("unclosed comment");
    rest_.remove_prefix(end + 2);
    if (!AtClose()) Fail("comment ends before closing delimiter");
    Close();
  }

  // Returns the word that ended the list, "end" or "else", whose action is still open; or nothing at the text's end.
  std::string_view ReadList(std::vector<Node>& nodes) {
    while (ReadText(nodes)) {
      if (Take("/*")) {
        SkipComment();
        continue;
      }
      SkipSpaces();
      if (TakeWord("end")) return "end";
      if (TakeWord("else")) return "else";
      if (TakeWord("define")) {
        if (depth_ > 0) Fail("{{define}} must stand at the top level");
        const std::string name = ReadName();
        Close();
        ReadDefinition(name);
      } else {
        nodes.push_back(ReadAction());
      }
    }
    return "";
  }

  void ExpectEnd(std::string_view ending) {
    if (ending != "end") Fail(ending.empty() ? "{{end}} is missing" : "unexpected {{else}}");
    Close();
  }

  Node ReadAction() {
    if (TakeWord("if")) return ReadControl(Node::Kind::kIf);
    if (TakeWord("with")) return ReadControl(Node::Kind::kWith);
    if (TakeWord("range")) return ReadControl(Node::Kind::kRange);
    Node node = {.kind = Node::Kind::kAction, .line = Line()};
    const bool is_block = TakeWord("block");
    if (is_block || TakeWord("template")) {
      node.kind = Node::Kind::kTemplate;
      node.text = ReadName();
      SkipSpaces();
      if (is_block || !AtClose()) node.pipeline = ReadPipeline(1);
    } else if (const bool breaks = TakeWord("break"); breaks || TakeWord("continue")) {
      if (loops_ == 0) Fail("{{break}} or {{continue}} outside {{range}}");
      node.kind = breaks ? Node::Kind::kBreak : Node::Kind::kContinue;
    } else {
      node.pipeline = ReadPipeline(1);
    }
    Close();
    if (is_block) ReadDefinition(node.text);
    return node;
  }

  Node ReadControl(Node::Kind kind) {
    Descend();
    const size_t outer_variables = variables_.size();
    const int loop = kind == Node::Kind::kRange ? 1 : 0;
    Node node = {.kind = kind, .line = Line(), .pipeline = ReadPipeline(1 + loop)};
    Close();
    loops_ += loop;
    const std::string_view ending = ReadList(node.body);
    loops_ -= loop;
    SkipSpaces();
    if (ending != "else") {
      ExpectEnd(ending);
    } else if (loop == 0 && TakeWord(kind == Node::Kind::kIf ? "if" : "with")) {
      node.otherwise.push_back(ReadControl(kind));
    } else {
      Close();
      ExpectEnd(ReadList(node.otherwise));
    }
    variables_.resize(outer_variables);
    --depth_;
    return node;
  }

  void ReadDefinition(const std::string& name) {
    Descend();
    std::vector<std::string_view> outer_variables = std::exchange(variables_, {"$"});
    const int outer_loops = std::exchange(loops_, 0);
    std::vector<Node> body;
    ExpectEnd(ReadList(body));
    std::vector<Node>& definition = program_.definitions[name];
    if (!body.empty()) {
      if (!definition.empty()) Fail(fmt::format("template {} is defined twice", promql::Quoted(name)));
      definition = std::move(body);
    }
    variables_ = std::move(outer_variables);
    loops_ = outer_loops;
    --depth_;
  }

  std::string ReadName() {
    SkipSpaces();
    if (!rest_.starts_with('"') && !rest_.starts_with('`')) FailUnexpected();
    return ReadQuoted();
  }

  std::string ReadQuoted() {
    const char quote = rest_[0];
    size_t end = 1;
    for (; end < rest_.size() && rest_[end] != quote && (quote == '`' || rest_[end] != '\n'); ++end) {
      if (quote != '`' && rest_[end] == '\\') ++end;
    }
    if (end >= rest_.size() || rest_[end] != quote) Fail("unterminated quoted string");
    std::string text(rest_.substr(1, end - 1));
    if (quote == '`') {
      std::erase(text, '\r');
    } else {
      text = Unescape(text);
    }
    rest_.remove_prefix(end + 1);
    return text;
  }

  // Go's escapes are C's, but that `\x` takes exactly two digits.
  std::string Unescape(std::string_view text) {
    std::string plain;
    while (!text.empty()) {
      size_t bytes = std::min(text.find('\\'), text.size());
      if (bytes == 0)
        bytes = text[1] == 'U' ? 10 : text[1] == 'u' ? 6 : text[1] == 'x' || absl::ascii_isdigit(text[1]) ? 4 : 2;
      std::string piece;
      if (bytes > text.size() || !absl::CUnescape(text.substr(0, bytes), &piece)) {
        Fail(fmt::format("invalid escape {} in a string", text.substr(0, 2)));
      }
      plain += piece;
      text.remove_prefix(bytes);
    }
    return plain;
  }

  std::string_view ReadVariableName() {
    const char* const begin = rest_.data();
    rest_.remove_prefix(1);
    TakeWhile(IsNameByte);
    return {begin, rest_.data()};
  }

  size_t SlotOf(std::string_view name) {
    const auto found = std::find(variables_.rbegin(), variables_.rend(), name);
    if (found == variables_.rend()) Fail("undefined variable " + promql::Quoted(name));
    return variables_.rend() - found - 1;
  }

  Pipeline ReadPipeline(size_t variables_max) {
    SkipSpaces();
    const std::string_view start = rest_;
    std::vector<std::string_view> names;
    while (rest_.starts_with('$') && names.size() < variables_max) {
      names.push_back(ReadVariableName());
      SkipSpaces();
      if (!Take(",")) break;
      SkipSpaces();
    }
    const bool declares = !names.empty() && Take(":=");
    if (!declares && (names.empty() || !Take("="))) {
      names.clear();
      rest_ = start;
    }

    Pipeline pipeline;
    do {
      Command command = ReadCommand();
      if (command.empty() && (pipeline.commands.empty() || rest_.starts_with('|'))) Fail("missing value for command");
      if (command.empty()) break;
      const Term& head = command.front();
      if (!pipeline.commands.empty() && head.fields.empty() && head.kind <= Term::Kind::kDot) {
        Fail(fmt::format("non executable command in pipeline stage {}", pipeline.commands.size() + 1));
      }
      pipeline.commands.push_back(std::move(command));
    } while (Take("|"));

    for (const std::string_view name : names) {
      if (declares) variables_.push_back(name);
      pipeline.slots.push_back(SlotOf(name));
    }
    if (variables_.size() > kVariablesMax) Fail(fmt::format("it has more than {} variables", kVariablesMax));
    program_.slots = std::max(program_.slots, variables_.size());
    return pipeline;
  }

  Command ReadCommand() {
    const auto at_end = [&] { return AtClose() || rest_.starts_with('|') || rest_.starts_with(')'); };
    Command command;
    for (SkipSpaces(); !at_end(); SkipSpaces()) {
      Term term = ReadOperand();
      while (term.kind != Term::Kind::kConstant && AtField()) {
        rest_.remove_prefix(1);
        term.fields.emplace_back(TakeWhile(IsNameByte));
      }
      command.push_back(std::move(term));
      if (!at_end() && (rest_.empty() || !IsSpace(rest_[0]))) FailUnexpected();
    }
    return command;
  }

  bool AtField() const { return rest_.size() > 1 && rest_[0] == '.' && IsNameByte(rest_[1]); }

  Term ReadOperand() {
    if (rest_.empty()) FailUnexpected();
    const char first = rest_[0];
    if (first == '"' || first == '`') return {.constant = ReadQuoted()};
    if (first == '\'') return {.constant = ReadCharacter()};
    if (first == '$') return {.kind = Term::Kind::kVariable, .slot = SlotOf(ReadVariableName())};
    if (first == '+' || first == '-' || absl::ascii_isdigit(AtField() ? rest_[1] : first)) {
      return {.constant = ReadNumber()};
    }
    if (AtField() || Take(".")) return {.kind = Term::Kind::kDot};
    if (Take("(")) {
      Descend();
      auto pipeline = std::make_shared<const Pipeline>(ReadPipeline(1));
      if (!Take(")")) Fail("unclosed left paren");
      --depth_;
      return {.kind = Term::Kind::kPipeline, .pipeline = std::move(pipeline)};
    }
    const std::string_view word = TakeWhile(IsNameByte);
    if (word.empty()) FailUnexpected();
    if (word == "true" || word == "false") return {.constant = word == "true"};
    if (word == "nil") return {};
    const Function* const function = FindFunction(word);
    if (function == nullptr) Fail(fmt::format("function {} not defined", promql::Quoted(word)));
    return {.kind = Term::Kind::kFunction, .function = function};
  }

  int64_t ReadCharacter() {
    const std::string text = ReadQuoted();
    std::string_view rest = text;
    const int64_t character = rest.empty() ? 0 : TakeCharacter(rest);
    if (text.empty() || !rest.empty()) Fail("malformed character constant");
    return character;
  }

  Value ReadNumber() {
    char before = 'e';  // A sign may stand first, as after an exponent's letter.
    const std::string_view text = TakeWhile([&](char c) {
      const char previous = absl::ascii_tolower(std::exchange(before, c));
      return IsNameByte(c) || c == '.' || ((c == '+' || c == '-') && (previous == 'e' || previous == 'p'));
    });
    std::optional<Value> number = ParseNumber(std::string(text));
    if (!number) Fail("bad number syntax: " + promql::Quoted(text));
    return *std::move(number);
  }

  std::string_view rest_;
  const char* counted_;  // `line_` is that of this place.
  int line_ = 1;
  int depth_ = 0;
  int loops_ = 0;
  std::vector<std::string_view> variables_ = {"$"};  // Those in scope, by slot.
  Program program_;
};

}  // namespace

Program Parse(std::string_view text) { return Parser(text).Run(); }

}  // namespace kiln::rules::templates

#include "ingest/json_splitter.h"

#include <fmt/format.h>

#include <utility>

#include "ingest/limits.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

constexpr size_t kLookAheadBytes = 4096;
constexpr size_t kNone = std::string_view::npos;

// Finds where a value ends by its brackets and quotes alone, in text that comes piece by piece.
class ValueScanner {
 public:
  // `indent` is that of the line on which the value starts.
  explicit ValueScanner(size_t indent) : indent_(indent) {}

  // Returns how much of `text` belongs to the value, or kNone if all of it does and more may follow.
  size_t Scan(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (c == '\n') {
        if (depth_ == 0) return i;
        ++newlines_;
        line_indent_ = 0;
        in_string_ = escaped_ = false;
      } else if (in_string_) {
        in_string_ = escaped_ || c != '"';
        escaped_ = !escaped_ && c == '\\';
      } else if (c == ' ' || c == '\t') {
        if (line_indent_ != kNone) ++line_indent_;
      } else if (StartsAnother(c) || (depth_ == 0 && started_ && (c == ',' || c == ']' || c == '{'))) {
        return i;
      } else {
        started_ = true;
        line_indent_ = kNone;
        in_string_ = c == '"';
        if (c == '{' || c == '[') ++depth_;
        if ((c != '}' && c != ']') || depth_ == 0) continue;
        if (--depth_ == 0) return i + 1;
      }
    }
    return kNone;
  }

  bool closed() const { return depth_ == 0; }
  uint64_t newlines() const { return newlines_; }

 private:
  // A line that is not indented further, and cannot go on with an object, shows that the value was cut off.
  bool StartsAnother(char c) const { return line_indent_ <= indent_ && c != '"' && c != ',' && c != '}' && c != ']'; }

  size_t indent_;
  size_t line_indent_ = kNone;  // Counted until the first other character of each later line.
  uint64_t depth_ = 0;
  uint64_t newlines_ = 0;
  bool started_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

class Splitter {
 public:
  Splitter(TextReader& reader, const ObjectHandler& handler, Report& report)
      : reader_(reader), handler_(handler), report_(report) {}

  void Run() {
    for (bool first = true; SkipBlanks(); first = false) {
      const std::string_view ahead = reader_.Peek(kLookAheadBytes).substr(0, kLookAheadBytes);
      if (ahead[0] == '{') {
        if (!TryFlatObject(ahead)) ScanValue();
      } else if (ahead.starts_with(kByteOrderMark)) {  // Left by joining files.
        reader_.Consume(kByteOrderMark.size());
      } else if (ahead[0] == ',' && !first) {
        reader_.Consume(1);
      } else if (array_line_ != 0 ? ahead[0] == ']' : OpensArray(ahead, first)) {
        array_line_ = array_line_ != 0 ? 0 : line_;
        reader_.Consume(1);
      } else if (array_line_ != 0) {
        ScanValue();
      } else {
        RejectOther(ahead);
        reader_.SkipLine();
        StartLine();
      }
    }
    if (array_line_ != 0) {
      report_.Reject(line_, fmt::format("the JSON ends inside the array that starts on line {}", array_line_));
    }
  }

 private:
  // Among other lines, "[INFO] ready" is one bad line and not the start of an array.
  static bool OpensArray(std::string_view ahead, bool first) {
    if (!Take(ahead, "[")) return false;
    const size_t next = ahead.find_first_not_of(" \t\n");
    return first || next == kNone || ahead[next] == '{' || ahead[next] == ']';
  }

  void StartLine() {
    ++line_;
    indent_ = 0;
    in_indent_ = true;
  }

  bool SkipBlanks() {
    while (!reader_.window().empty() || reader_.Extend()) {
      if (reader_.window().empty()) continue;
      const char c = reader_.window()[0];
      if (c == '\n') {
        StartLine();
      } else if (c == ' ' || c == '\t') {
        indent_ += in_indent_ ? 1 : 0;
      } else {
        in_indent_ = false;
        return true;
      }
      reader_.Consume(1);
    }
    return false;
  }

  // Most events end at their first closing brace, and the parser tells whether this one does.
  bool TryFlatObject(std::string_view ahead) {
    const size_t brace = expect_flat_ ? ahead.find('}') : kNone;
    const std::string_view text = ahead.substr(0, brace + 1);
    if (brace == kNone || !handler_(text, line_, fault_)) return false;
    for (size_t at = text.find('\n'); at != kNone; at = text.find('\n', at + 1)) ++line_;
    reader_.Consume(text.size());
    return true;
  }

  void ScanValue() {
    ValueScanner scanner(indent_);
    size_t length = 0;
    bool too_long = false;
    for (bool more = true; more;) {
      const size_t end = scanner.Scan(reader_.window().substr(length));
      length = end == kNone ? reader_.window().size() : length + end;
      too_long |= length > kEventBytesMax;
      if (too_long) reader_.Consume(std::exchange(length, 0));
      more = end == kNone && reader_.Extend();
    }

    const std::string_view text = reader_.window().substr(0, length);
    expect_flat_ = false;
    if (too_long) {
      report_.Reject(line_, fmt::format("the event is longer than {} MiB", kEventBytesMax >> 20));
    } else if (text[0] != '{') {
      RejectOther(text);
    } else if (!scanner.closed()) {
      report_.Reject(line_, "malformed JSON: the object is not closed");
    } else if (handler_(text, line_, fault_)) {
      expect_flat_ = text.find('}') == text.size() - 1;
    } else {
      report_.Reject(line_, fault_);
    }
    line_ += scanner.newlines();
    reader_.Consume(length);
  }

  void RejectOther(std::string_view text) {
    report_.Reject(line_,
                   report_.ok() ? "expected a JSON object, but found " + Excerpt(text.substr(0, text.find('\n'))) : "");
  }

  TextReader& reader_;
  const ObjectHandler& handler_;
  Report& report_;
  std::string fault_;
  uint64_t line_ = 1;
  uint64_t array_line_ = 0;  // Zero outside an array.
  size_t indent_ = 0;
  bool in_indent_ = true;
  bool expect_flat_ = true;
};

}  // namespace

void SplitJsonObjects(TextReader& reader, const ObjectHandler& handler, Report& report) {
  Splitter(reader, handler, report).Run();
}

}  // namespace kiln::ingest

#include "rules/templates/template.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "base/error.h"
#include "promql/text.h"
#include "rules/templates/format.h"
#include "rules/templates/syntax.h"
#include "rules/templates/time_methods.h"

namespace kiln::rules {
namespace templates {
namespace {

// A step is an operand, a node or a turn of a loop; large values count by their size. This bounds time and memory.
constexpr size_t kStepsMax = 1'000'000;
constexpr size_t kBytesPerStep = 64;
constexpr int kDepthMax = 400;

class Interpreter {
 public:
  Interpreter(const Program& program, TemplateContext& context) : program_(program), context_(context) {}

  std::string Expand(const Value& data) {
    frame_ = NewFrame(data);
    for (size_t i = 0; i < kAlertVariables.size(); ++i) frame_[i + 1] = AsCollection(data)->items[i].value;
    try {
      RunList(program_.body, data);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCanceled) throw;
      Fail(fmt::format("line {}: {}", line_, error.what()));
    }
    return std::move(out_);
  }

 private:
  enum class Flow : uint8_t { kOn, kBreak, kContinue };
  // The value that a command gets from the one before it in the pipeline.
  using Piped = std::optional<Value>;

  void Spend(size_t steps) {
    steps_ += steps;
    if (steps_ > kStepsMax) Fail(fmt::format("the template takes more than {} steps", kStepsMax));
  }

  Value Counted(Value value) {
    const auto* text = std::get_if<std::string>(&value);
    if (text != nullptr) CheckTextSize(text->size());
    // A collection that nothing else holds has just been made.
    const auto* collection = std::get_if<CollectionPtr>(&value);
    if (collection != nullptr && collection->use_count() == 1) Spend((*collection)->items.size());
    Spend(1 + (text != nullptr ? text->size() / kBytesPerStep : 0));
    return value;
  }

  std::vector<Value> NewFrame(const Value& dot) {
    Spend(program_.slots);
    std::vector<Value> frame(program_.slots);
    frame[0] = Counted(dot);
    return frame;
  }

  void Write(std::string_view text) {
    CheckTextSize(out_.size() + text.size());
    out_ += text;
  }

  Flow RunList(const std::vector<Node>& nodes, const Value& dot) {
    Spend(1);
    if (++depth_ > kDepthMax) Fail(fmt::format("templates and blocks nest more than {} deep", kDepthMax));
    Flow flow = Flow::kOn;
    for (auto node = nodes.begin(); node != nodes.end() && flow == Flow::kOn; ++node) flow = Run(*node, dot);
    --depth_;
    return flow;
  }

  Flow Run(const Node& node, const Value& dot) {
    line_ = node.line;
    const Value value = Evaluate(node.pipeline, dot);
    switch (node.kind) {
      case Node::Kind::kText:
        Write(node.text);
        break;
      case Node::Kind::kAction:
        if (node.pipeline.slots.empty()) Write(TextOf(value));
        break;
      case Node::Kind::kIf:
        return RunList(IsTrue(value) ? node.body : node.otherwise, dot);
      case Node::Kind::kWith:
        return IsTrue(value) ? RunList(node.body, value) : RunList(node.otherwise, dot);
      case Node::Kind::kRange:
        return RunRange(node, value, dot);
      case Node::Kind::kTemplate:
        RunDefinition(node.text, value);
        break;
      case Node::Kind::kBreak:
        return Flow::kBreak;
      case Node::Kind::kContinue:
        return Flow::kContinue;
    }
    return Flow::kOn;
  }

  Flow RunRange(const Node& node, const Value& range, const Value& dot) {
    const std::vector<size_t>& slots = node.pipeline.slots;
    const Collection* const collection = AsCollection(range);
    int64_t count = 0;
    if (collection != nullptr && !collection->is_struct()) {
      count = std::ssize(collection->items);
    } else if (std::holds_alternative<int64_t>(range) && slots.size() < 2) {
      count = std::get<int64_t>(range);
    } else if (!std::holds_alternative<Nil>(range)) {
      Fail(fmt::format("range can't iterate over {}", TypeName(range)));
    }
    for (int64_t i = 0; i < count; ++i) {
      const Value item = Counted(collection != nullptr ? collection->items[i].value : Value(i));
      if (slots.size() == 2) frame_[slots[0]] = collection->is_map() ? Value(collection->items[i].name) : Value(i);
      if (!slots.empty()) frame_[slots.back()] = item;
      if (RunList(node.body, item) == Flow::kBreak) break;
    }
    return count > 0 ? Flow::kOn : RunList(node.otherwise, dot);
  }

  void RunDefinition(const std::string& name, const Value& dot) {
    const auto definition = program_.definitions.find(name);
    if (definition == program_.definitions.end()) Fail(fmt::format("template {} not defined", promql::Quoted(name)));
    std::vector<Value> caller = std::exchange(frame_, NewFrame(dot));
    RunList(definition->second, dot);
    frame_ = std::move(caller);
  }

  Value Evaluate(const Pipeline& pipeline, const Value& dot) {
    Piped piped;
    for (const Command& command : pipeline.commands) {
      const Term& head = command.front();
      if (head.kind == Term::Kind::kConstant && std::holds_alternative<Nil>(head.constant)) {
        Fail("nil is not a command");
      }
      piped = EvaluateTerm(head, dot, std::span(command).subspan(1), piped);
    }
    if (!piped) return {};
    for (const size_t slot : pipeline.slots) frame_[slot] = *piped;
    return *std::move(piped);
  }

  std::vector<Value> EvaluateAll(std::span<const Term> terms, const Value& dot, const Piped& piped) {
    std::vector<Value> values;
    values.reserve(terms.size() + 1);
    for (const Term& term : terms) values.push_back(EvaluateTerm(term, dot));
    if (piped) values.push_back(*piped);
    return values;
  }

  // The arguments go to the term's last field, or if it has none, to its function.
  Value EvaluateTerm(const Term& term, const Value& dot, std::span<const Term> arguments = {},
                     const Piped& piped = {}) {
    if (term.kind == Term::Kind::kFunction && term.fields.empty()) {
      return Counted(CallFunction(*term.function, dot, arguments, piped));
    }
    if (term.fields.empty() && (piped || !arguments.empty())) Fail("can't give argument to non-function");
    Value value = Counted(EvaluateOperand(term, dot));
    for (const std::string& field : term.fields) {
      const bool is_last = &field == &term.fields.back();
      value = Counted(FieldOf(value, field, is_last ? EvaluateAll(arguments, dot, piped) : std::vector<Value>()));
    }
    return value;
  }

  Value EvaluateOperand(const Term& term, const Value& dot) {
    switch (term.kind) {
      case Term::Kind::kConstant:
        return term.constant;
      case Term::Kind::kDot:
        return dot;
      case Term::Kind::kVariable:
        return frame_[term.slot];
      case Term::Kind::kFunction:
        return CallFunction(*term.function, dot, {}, {});
      case Term::Kind::kPipeline:
        break;
    }
    return Evaluate(*term.pipeline, dot);
  }

  static Value FieldOf(const Value& value, const std::string& name, std::span<const Value> arguments) {
    if (std::holds_alternative<Nil>(value)) return {};
    const Collection* const collection = AsCollection(value);
    if (collection == nullptr) return CallMethod(value, name, arguments);
    if (!arguments.empty()) Fail(name + " is not a method but has arguments");
    return collection->Get(name);
  }

  Value CallFunction(const Function& function, const Value& dot, std::span<const Term> terms, const Piped& piped) {
    const size_t count = terms.size() + (piped ? 1 : 0);
    if (count < function.arguments_min || count > function.arguments_max) {
      Fail(fmt::format("wrong number of args for {}: got {}", function.name, count));
    }
    Spend(function.steps);
    if (function.call == nullptr) {
      Value last;
      for (const Term& term : terms) {
        last = EvaluateTerm(term, dot);
        if (IsTrue(last) == (function.name == "or")) return last;
      }
      return piped.value_or(last);
    }
    const std::vector<Value> arguments = EvaluateAll(terms, dot, piped);
    try {
      return function.call({arguments, context_});
    } catch (const Error& error) {
      throw Error(error.kind(), fmt::format("error calling {}: {}", function.name, error.what()));
    }
  }

  const Program& program_;
  TemplateContext& context_;
  std::vector<Value> frame_;
  std::string out_;
  size_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace
}  // namespace templates

Template::Template(std::string text)
    : text_(std::move(text)), program_(std::make_shared<const templates::Program>(templates::Parse(text_))) {}

templates::Value Template::DataOf(const Sample& sample, const TemplateContext& context) {
  return MakeCollection(templates::Collection::Kind::kStruct,
                        {{"Labels", templates::ValueOfLabels(sample.labels)},
                         {"ExternalLabels", templates::ValueOfLabels(context.external_labels)},
                         {"ExternalURL", context.external_url},
                         {"Value", sample.value}});
}

std::string Template::Expand(const templates::Value& data, TemplateContext& context) const {
  return templates::Interpreter(*program_, context).Expand(data);
}

}  // namespace kiln::rules

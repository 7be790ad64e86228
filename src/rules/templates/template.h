#pragma once

#include <memory>
#include <string>

#include "rules/templates/context.h"

namespace kiln::rules {

namespace templates {
struct Program;
}

// The text of an alert's label or annotation, in Go's text/template with Prometheus's functions.
// Cheap to copy; thread-safe.
class Template {
 public:
  // Throws kBadInput, naming the line.
  explicit Template(std::string text);

  const std::string& text() const { return text_; }

  // What a template sees as `.` for one series of a result.
  static templates::Value DataOf(const Sample& sample, const TemplateContext& context);
  // Throws kExecution if the template fails or passes its limits on steps and size, and kCanceled as a query does.
  std::string Expand(const templates::Value& data, TemplateContext& context) const;

  bool operator==(const Template& other) const { return text_ == other.text_; }

 private:
  std::string text_;
  std::shared_ptr<const templates::Program> program_;
};

}  // namespace kiln::rules

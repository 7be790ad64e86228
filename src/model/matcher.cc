#include "model/matcher.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/error.h"

namespace kiln {

Matcher::Matcher(std::string name, MatchOp op, std::string value)
    : name_(std::move(name)), op_(op), value_(std::move(value)) {
  if (op != MatchOp::kRegex && op != MatchOp::kNotRegex) return;
  RE2::Options options;
  options.set_dot_nl(true);
  options.set_log_errors(false);
  options.set_never_capture(true);
  options.set_max_mem(int64_t{64} << 20);  // Dashboards expand a variable into thousands of alternatives.
  regex_ = std::make_shared<const RE2>(value_, options);
  if (!regex_->ok()) throw Error(ErrorKind::kBadInput, fmt::format("error parsing regexp: {}", regex_->error()));
}

bool Matcher::Matches(std::string_view value) const {
  const bool same = regex_ ? RE2::FullMatch(value, *regex_) : value == value_;
  return same == (op_ == MatchOp::kEqual || op_ == MatchOp::kRegex);
}

int Matcher::RegexInstructions() const { return regex_ ? regex_->ProgramSize() : 0; }

}  // namespace kiln

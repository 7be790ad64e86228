#pragma once

#include <stdexcept>
#include <string>

namespace kiln {

enum class ErrorKind {
  kBadInput,       // The request, query or file is wrong.
  kExecution,      // A valid query that cannot be answered, such as one with ambiguous matches.
  kLimitExceeded,  // The message names the limit and its flag.
  kUnavailable,    // The disk or the GPU failed; a retry may succeed.
  kCorrupt,        // Stored bytes are damaged; the message names the file.
  kTimeout,        // A query ran past its time limit.
  kCanceled,       // Nobody waits for the answer any more.
  kInternal,
};

// Ends a request. It is translated once, at the edge, to an HTTP status or an exit code.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] void FailCheck(const char* condition, const char* file, int line);

}  // namespace kiln

// An invariant, checked in every build. Throws kInternal.
#define KILN_CHECK(condition) ((condition) ? void(0) : ::kiln::FailCheck(#condition, __FILE_NAME__, __LINE__))

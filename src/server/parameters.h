#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "model/sample.h"
#include "server/http_message.h"

namespace kiln::server {

// Epoch seconds, rounded to a millisecond, or RFC 3339. It may lie beyond kTimeMsMax.
std::optional<int64_t> ParseApiTime(std::string_view text);
// Seconds, cut to a millisecond, or the form "1h30m".
std::optional<int64_t> ParseApiDuration(std::string_view text);

// The label name in one segment of a path, with percent-encoding and Prometheus's `U__` escaping undone.
// Throws kBadInput.
std::string DecodeLabelName(std::string_view segment);

// A content type without its parameters, in lower case.
std::string MediaType(std::string_view content_type);

// A request's parameters. As in Prometheus, the first of a name counts, and an empty one is as good as none.
// Every method throws kBadInput, naming the parameter, for a malformed value.
class Parameters {
 public:
  static constexpr size_t kCountMax = 10'000;

  static Parameters OfUrl(const Request& request);
  // Those of the body come first.
  static Parameters OfUrlAndForm(const Request& request);

  std::optional<std::string_view> Text(std::string_view name) const;
  std::vector<std::string_view> All(std::string_view name) const;
  std::optional<int64_t> Time(std::string_view name) const;
  std::optional<int64_t> Duration(std::string_view name) const;
  std::optional<int64_t> Integer(std::string_view name) const;
  // From `start` to `end`, cut to the times that a sample can have. It may be empty.
  TimeRange Range() const;
  // `limit`; 0 if there is none.
  size_t Limit() const;
  // As Go spells it; false if it is not given.
  bool Boolean(std::string_view name) const;

  [[noreturn]] static void Reject(std::string_view name, std::string_view why);
  template <typename T>
  static T Require(std::string_view name, std::optional<T> value) {
    if (!value) Reject(name, "it is required, in the URL or in a body of type application/x-www-form-urlencoded");
    return *value;
  }

  // The result of `read()`, whose kBadInput is blamed on the parameter.
  template <typename Read>
  static auto Blaming(std::string_view name, Read read) {
    try {
      return read();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      Reject(name, error.what());
    }
  }

 private:
  void Add(std::string_view form);

  Fields fields_;
};

}  // namespace kiln::server

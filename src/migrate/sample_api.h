#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "migrate/connection.h"
#include "migrate/series_writer.h"

namespace kiln::migrate {

// One way of getting raw samples from a server.
class SampleApi {
 public:
  virtual ~SampleApi() = default;
  virtual std::string_view name() const = 0;
  // A whole answer with the samples of `selector` in `slice`. Throws kLimitExceeded if that is too much at once.
  virtual std::string Fetch(const Selector& selector, TimeRange slice) = 0;
  virtual void Decode(const std::string& answer, SeriesWriter& writer) = 0;
};

// Both borrow `connection`.

// Remote read, as streamed chunks: the stored bits, stale markers too. Null, with the reason in `why_not`, if the
// server does not offer it, or if its series could not be given their stored labels.
std::unique_ptr<SampleApi> OpenRemoteRead(Connection& connection, std::string& why_not);
// Range selectors, which leave out stale markers and give all other NaNs the same bits.
std::unique_ptr<SampleApi> OpenQueryApi(Connection& connection);

// What their Decode does. Both throw kBadInput for a malformed answer.
void DecodeRemoteRead(std::string_view answer, const net::Fields& external_labels, SeriesWriter& writer);
void DecodeQueryAnswer(const std::string& answer, SeriesWriter& writer);

}  // namespace kiln::migrate

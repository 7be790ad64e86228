#include "server/errors.h"

#include <fmt/format.h>

#include <new>

#include "base/error.h"
#include "promql/result_json.h"

namespace kiln::server {
namespace {

std::string_view ErrorType(const Failure& failure) {
  switch (failure.status) {
    case 401:
      return "unauthorized";
    case 403:
      return "forbidden";
    case 404:
      return "not_found";
    case 408:
      return "timeout";
    case 422:
      return "execution";
    case 429:
      return "too_many_requests";
    case 499:
      return "canceled";
    case 500:
      return "internal";
    case 503:
      return failure.is_timeout ? "timeout" : "unavailable";
    default:
      return "bad_data";
  }
}

int StatusOf(ErrorKind kind, bool is_write) {
  switch (kind) {
    case ErrorKind::kBadInput:
      return 400;
    case ErrorKind::kExecution:
      return 422;
    case ErrorKind::kLimitExceeded:
      return is_write ? 413 : 422;
    case ErrorKind::kUnavailable:
    case ErrorKind::kTimeout:
      return 503;
    case ErrorKind::kCanceled:
      return 499;
    case ErrorKind::kCorrupt:
    case ErrorKind::kInternal:
      break;
  }
  return 500;
}

}  // namespace

Failure CurrentFailure(bool is_write) {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return {
        .status = refusal.status(), .message = refusal.what(), .retry_after_seconds = refusal.retry_after_seconds()};
  } catch (const Error& error) {
    return {StatusOf(error.kind(), is_write), error.what(), error.kind() == ErrorKind::kTimeout};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, fmt::format("internal error: {}", error.what())};
  }
}

Response ErrorResponse(const Failure& failure, std::string_view data) {
  std::string body = fmt::format(R"({{"status":"error","errorType":"{}","error":)", ErrorType(failure));
  promql::AppendJsonString(body, failure.message);
  if (!data.empty()) body.append(R"(,"data":)").append(data);
  body.push_back('}');
  return {failure.status, std::string(kJsonType), std::move(body)};
}

}  // namespace kiln::server

#include "server/errors.h"

#include <fmt/format.h>

#include <new>

#include "base/error.h"
#include "promql/result_json.h"

namespace kiln::server {
namespace {

std::string_view ErrorType(int status) {
  switch (status) {
    case 403:
      return "forbidden";
    case 404:
      return "not_found";
    case 408:
      return "timeout";
    case 422:
      return "execution";
    case 500:
      return "internal";
    case 503:
      return "unavailable";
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

Response ErrorResponse(int status, std::string_view message, std::string_view data) {
  std::string body = fmt::format(R"({{"status":"error","errorType":"{}","error":)", ErrorType(status));
  promql::AppendJsonString(body, message);
  if (!data.empty()) body.append(R"(,"data":)").append(data);
  body.push_back('}');
  return {status, std::string(kJsonType), std::move(body)};
}

Response CurrentErrorResponse(bool is_write) {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return ErrorResponse(refusal.status(), refusal.what());
  } catch (const Error& error) {
    return ErrorResponse(StatusOf(error.kind(), is_write), error.what());
  } catch (const std::bad_alloc&) {
    return ErrorResponse(503, "the server is out of memory");
  } catch (const std::exception& error) {
    return ErrorResponse(500, fmt::format("internal error: {}", error.what()));
  }
}

}  // namespace kiln::server

#include <fmt/format.h>

#include "promql/text.h"
#include "server/handlers.h"

namespace kiln::server {
namespace {

bool IsPlainSelector(std::string_view query) {
  try {
    promql::ParseSelector(query);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return false;
  }
}

}  // namespace

// An editor asks as one types, so a malformed query is an answer here, and no failure.
Response HandleCheckQuery(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const std::string_view query = Parameters::Require("query", parameters.Text("query"));
  try {
    const bool is_matrix = promql::CheckQuery(query, call.services.options.features) == promql::ResultType::kMatrix;
    return SuccessResponse(fmt::format(R"({{"range_vector":{},"selector":{}}})", is_matrix, IsPlainSelector(query)));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return SuccessResponse(fmt::format(R"({{"error":{}}})", promql::Quoted(error.what())));
  }
}

}  // namespace kiln::server

#pragma once

#include "server/http_message.h"

namespace kiln::server {

bool AcceptsGzip(const Request& request);

// Gzips the body, unless it is tiny, the request does not accept that, or the handler has chosen a coding and set Vary.
void CompressIfAccepted(const Request& request, Response& response);

}  // namespace kiln::server

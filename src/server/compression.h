#pragma once

#include "server/http_message.h"

namespace kiln::server {

// Gzips the body, unless it is tiny or the request's Accept-Encoding does not allow it.
void CompressIfAccepted(const Request& request, Response& response);

}  // namespace kiln::server

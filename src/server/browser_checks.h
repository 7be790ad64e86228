#pragma once

#include <string_view>

#include "server/http_message.h"

// What a web page from elsewhere can make its visitor's browser send. `external_url` may be empty.
namespace kiln::server {

// It has an Origin that is not the server's.
bool IsFromForeignPage(const Request& request, std::string_view external_url);

// A browser sent it straight here, under a name whose owner may have pointed it at this machine: DNS rebinding.
bool MayBeRebound(const Request& request, std::string_view external_url);

}  // namespace kiln::server

#include "server/version.h"

namespace kiln::server {

std::string_view Version() { return KILN_VERSION; }

}  // namespace kiln::server

#include "objects/object_store.h"

#include "base/error.h"
#include "objects/folder_store.h"

namespace kiln::objects {

std::string CanonicalLocation(std::string_view location) {
  if (location.empty() || location.find("://") != std::string_view::npos) {
    throw Error(ErrorKind::kBadInput, "the cold tier must be a folder");
  }
  const std::filesystem::path path = std::filesystem::absolute(location).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

std::unique_ptr<ObjectStore> OpenObjectStore(Env& env, std::string_view location) {
  return OpenFolderStore(env, CanonicalLocation(location));
}

}  // namespace kiln::objects

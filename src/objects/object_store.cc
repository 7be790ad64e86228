#include "objects/object_store.h"

#include <re2/re2.h>

#include "base/error.h"
#include "objects/folder_store.h"
#include "objects/s3_location.h"
#include "objects/s3_store.h"

namespace kiln::objects {

std::string CanonicalLocation(std::string_view location) {
  if (location.starts_with(kS3Scheme)) return S3Location::Parse(location).ToString();
  // Another kind of URL, or a mistyped one, must not become a folder of that name.
  if (location.empty() || RE2::PartialMatch(location, R"(^(?i:[a-z][a-z0-9+.-]*://|s3:))")) {
    throw Error(ErrorKind::kBadInput, "the cold tier must be a folder or s3://BUCKET/PREFIX");
  }
  const std::filesystem::path path = std::filesystem::absolute(location).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

std::unique_ptr<ObjectStore> OpenObjectStore(Env& env, std::string_view location) {
  if (location.starts_with(kS3Scheme)) return OpenS3Store(S3Location::Parse(location).WithEnvironment());
  return OpenFolderStore(env, CanonicalLocation(location));
}

}  // namespace kiln::objects

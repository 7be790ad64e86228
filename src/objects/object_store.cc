#include "objects/object_store.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <random>

#include "base/error.h"
#include "objects/folder_store.h"
#include "objects/s3_location.h"
#include "objects/s3_store.h"

namespace kiln::objects {

void RequireCreateIfAbsent(ObjectStore& store) {
  std::random_device random;
  const std::string key = fmt::format("probes/{:08x}{:08x}", random(), random());
  store.CreateIfAbsent(key, "first");
  const bool is_honoured = !store.CreateIfAbsent(key, "second") && store.ReadWhole(key) == "first";
  store.Remove(key);
  if (is_honoured) return;
  throw Error(ErrorKind::kBadInput, fmt::format("{} does not honour `If-None-Match: *`, without which two nodes could "
                                                "write over each other; use a server that does",
                                                store.NameOf("")));
}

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

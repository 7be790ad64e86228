#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "objects/object_store.h"
#include "storage/layout.h"
#include "storage/manifest.h"
#include "storage/options.h"

namespace kiln::storage {

// `location` as a manifest spells it: empty for the data folder's own, so that the folder can be moved.
std::string ListedLocation(const Layout& layout, std::string_view location);

std::unique_ptr<objects::ObjectStore> OpenColdStore(Env& env, const Layout& layout, std::string_view listed_location);

// The listed location that `options` ask for. Throws kBadInput if it is a new one and the cold files are not there.
std::string ChooseColdLocation(const Options& options, const Manifest& manifest);

}  // namespace kiln::storage

#pragma once

#include <filesystem>
#include <memory>

#include "base/env.h"
#include "objects/object_store.h"

namespace kiln::objects {

// Objects as files below `root`, which is made with the first of them. Borrows `env`.
std::unique_ptr<ObjectStore> OpenFolderStore(Env& env, std::filesystem::path root);

}  // namespace kiln::objects

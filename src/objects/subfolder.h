#pragma once

#include <memory>
#include <string>

#include "objects/object_store.h"

namespace kiln::objects {

// The objects of `store` below `folder`, as a store of their own. Borrows `store`.
std::unique_ptr<ObjectStore> OpenSubfolder(ObjectStore& store, const std::string& folder);

}  // namespace kiln::objects

#pragma once

#include <memory>

#include "objects/object_store.h"
#include "objects/s3_location.h"

namespace kiln::objects {

// Objects in a bucket, with the credentials that the AWS SDK finds. The SDK starts with the first request, and stops
// when the process exits. Once the server has not answered, all calls fail at once for a second.
std::unique_ptr<ObjectStore> OpenS3Store(S3Location location);

}  // namespace kiln::objects

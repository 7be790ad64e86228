#include "ingest/protobuf.h"

#include <string>

#include "base/error.h"

namespace kiln::ingest {

void ProtobufReader::Fail(const char* fault) {
  throw Error(ErrorKind::kBadInput, std::string("the protobuf message is malformed: ") + fault);
}

}  // namespace kiln::ingest

#include "ingest/limits.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/limits.h"

namespace kiln::ingest {

void FailDecodedLimit(uint64_t decoded_bytes_max) {
  throw Error(ErrorKind::kLimitExceeded,
              fmt::format("the body decompresses to more than the limit of {} bytes; send smaller requests, or {}",
                          decoded_bytes_max, NoteRefusal(Limit::kDecodedBytes)));
}

void TextBudget::Fail() const {
  throw Error(ErrorKind::kLimitExceeded,
              fmt::format("spelt out for each series, the request's names and labels take more than the limit of {} "
                          "bytes; send smaller requests, or {}",
                          bytes_max_, NoteRefusal(Limit::kDecodedBytes)));
}

}  // namespace kiln::ingest

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/faulty_env.h"
#include "storage/frame.h"
#include "storage/store.h"
#include "target.h"

namespace kiln::fuzz {

// The data folder that the first format version wrote.
const Files& FirstFormatFiles();

// A file with a frame for each part of `input`, whose checksums are right.
std::string FramedParts(storage::FrameKind kind, std::string_view input);
// The reverse.
std::string JoinedParts(storage::FrameKind kind, std::string_view file);

// A data folder in RAM, with a stopped clock. To touch a path outside it is a fault.
class RamFolder {
 public:
  explicit RamFolder(const Files& files = {});

  Env& env() { return env_; }
  storage::Options& options() { return options_; }
  Files files() { return FilesIn(env_, options_.directory); }

 private:
  FaultyEnv env_;
  storage::Options options_;
};

// Reads every sample, as an export does. Equal for equal contents.
uint64_t DigestOfStore(storage::Store& store);

}  // namespace kiln::fuzz

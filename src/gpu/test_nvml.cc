#include "gpu/test_nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <fstream>

#include "base/error.h"

namespace kiln::gpu {

FakeNvml::FakeNvml(unsigned cards)
    : state_(directory_.path() / "cards"),
      library_(std::filesystem::canonical("/proc/self/exe").parent_path() / "fake-nvml" / Nvml::kLibrary) {
  if (!std::filesystem::exists(library_)) throw Error(ErrorKind::kUnavailable, library_.string() + " is missing");
  Set(fmt::format("* count {}", cards));
}

void FakeNvml::Set(std::string_view lines) const {
  std::ofstream file(state_, std::ios::app);
  KILN_CHECK(file << fmt::format("{}\n", lines) << std::flush);
}

std::vector<std::string> FakeNvml::Environment() const {
  return {"LD_LIBRARY_PATH=" + library_.parent_path().string(), "KILN_FAKE_NVML=" + state_.string()};
}

std::shared_ptr<const Nvml> FakeNvml::Open() const {
  void* library = dlopen(library_.c_str(), RTLD_NOW | RTLD_LOCAL);
  KILN_CHECK(library != nullptr);
  reinterpret_cast<void (*)(const char*)>(dlsym(library, "FakeNvmlUse"))(state_.c_str());
  return Nvml::Open(library_.c_str());
}

std::vector<std::string> FakeNvml::SetterCalls() const {
  constexpr std::string_view kKey = " called";
  std::vector<std::string> calls;
  std::ifstream file(state_);
  for (std::string line; std::getline(file, line);) {
    if (const size_t at = line.find(kKey); at != std::string::npos) calls.push_back(line.erase(at, kKey.size()));
  }
  return calls;
}

}  // namespace kiln::gpu

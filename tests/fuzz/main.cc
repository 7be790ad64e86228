// kiln_fuzz --TARGET CORPUS [FLAG...]: adds the target's seeds to the folder CORPUS, and runs libFuzzer with the flags.
// With files in place of CORPUS, it runs the target on each. libFuzzer passes --TARGET on to the processes it starts.

#include <fmt/format.h>

#include <algorithm>

#include "target.h"

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t* data, size_t size));

int main(int argc, char** argv) {
  using kiln::fuzz::Target;
  static const std::vector<Target> targets = kiln::fuzz::AllTargets();
  static const auto target = std::ranges::find_if(
      targets, [&](const Target& known) { return argc > 2 && argv[1] == fmt::format("--{}", known.name); });
  if (target == targets.end()) {
    fmt::print(stderr, "usage: kiln_fuzz --TARGET CORPUS|FILE... [FLAG...], where TARGET is one of:\n");
    for (const Target& known : targets) fmt::print(stderr, "  {}\n", known.name);
    return 2;
  }
  if (const std::filesystem::path corpus = argv[2]; std::filesystem::is_directory(corpus)) {
    for (size_t number = 0; const std::string& seed : target->Seeds()) {
      kiln::Env::System().Create(corpus / fmt::format("seed-{}", number++))->Append(seed);
    }
  }
  return LLVMFuzzerRunDriver(&argc, &argv, [](const uint8_t* data, size_t size) {
    target->Run({reinterpret_cast<const char*>(data), size});
    return 0;
  });
}

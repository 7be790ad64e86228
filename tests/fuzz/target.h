#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "base/error.h"

// What libFuzzer runs, and what `fuzz_test` runs without it. Both start in the repository's root.
namespace kiln::fuzz {

using Inputs = std::vector<std::string>;
using Files = std::map<std::string, std::string>;  // By path within a folder.

struct Parser {
  char letter;  // The first byte of its inputs, which it does not see. Saved inputs rely on it.
  void (*read)(std::string_view input);
  Inputs (*make_seeds)() = nullptr;
};

struct Target {
  std::string_view name;
  std::vector<Parser> parsers;

  // False if the input is refused with an Error. Whatever it throws is a fault of Kiln's.
  bool Run(std::string_view input) const;
  // Those that the parsers make, and those saved in tests/fuzz/inputs.
  Inputs Seeds() const;
  // Those that have a file to themselves, by its name.
  Files Saved() const;
};

Target BlocksTarget();
Target EventsTarget();
Target GpuLogsTarget();
Target LogTarget();
Target PromqlTarget();
Target WireTarget();
std::vector<Target> AllTargets();

// Throws something that no parser catches.
void Require(bool holds, std::string_view claim);

// False if `read` throws an Error. One of kInternal is a broken invariant, and passes through.
bool Accepts(const std::function<void()>& read);
// For what follows from input that was accepted: any Error is a fault.
void MustWork(std::string_view what, const std::function<void()>& work);

// Picks one of `count` ways to treat an input, always the same one.
size_t ChoiceFor(std::string_view input, size_t count);

// An input may have several parts. A mark between them survives mutations that a length would not.
inline constexpr std::string_view kPartMark = "<|>";
std::vector<std::string_view> PartsOf(std::string_view input);

Files FilesIn(Env& env, const std::filesystem::path& folder);
std::string FileBytes(const std::filesystem::path& path);
// A file that holds `bytes` until the next call.
std::filesystem::path AsFile(std::string_view bytes);

}  // namespace kiln::fuzz

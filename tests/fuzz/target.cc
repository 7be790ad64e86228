#include "target.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "storage/frame.h"

namespace kiln::fuzz {
namespace {

std::string InputsPath(std::string_view target) { return "tests/fuzz/inputs/" + std::string(target); }

}  // namespace

bool Target::Run(std::string_view input) const {
  const auto parser = std::ranges::find(parsers, input.empty() ? '\0' : input[0], &Parser::letter);
  return parser != parsers.end() && Accepts([&] { parser->read(input.substr(1)); });
}

Inputs Target::Seeds() const {
  Inputs seeds;
  for (const Parser& parser : parsers) {
    for (const std::string& seed : parser.make_seeds ? parser.make_seeds() : Inputs()) {
      seeds.push_back(parser.letter + seed);
    }
  }
  for (const auto& [file, input] : Saved()) seeds.push_back(input);
  const std::string lines = FileBytes(InputsPath(name) + ".txt");
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    if (!line.starts_with('#')) Require(absl::CUnescape(line, &seeds.emplace_back()), "a saved input has C's escapes");
  }
  return seeds;
}

Files Target::Saved() const {
  return Env::System().Exists(InputsPath(name)) ? FilesIn(Env::System(), InputsPath(name)) : Files();
}

std::vector<Target> AllTargets() {
  return {BlocksTarget(), LogTarget(), PromqlTarget(), EventsTarget(), GpuLogsTarget(), WireTarget()};
}

void Require(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error("it is not true that " + std::string(claim));
}

bool Accepts(const std::function<void()>& read) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
    return false;
  }
}

void MustWork(std::string_view what, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    throw std::logic_error(std::string(what) + " fails: " + error.what());
  }
}

size_t ChoiceFor(std::string_view input, size_t count) { return storage::Checksum(input) % count; }

std::vector<std::string_view> PartsOf(std::string_view input) { return absl::StrSplit(input, kPartMark); }

Files FilesIn(Env& env, const std::filesystem::path& folder) {
  Files files;
  for (const std::string& name : env.List(folder)) {
    if (Accepts([&] { files[name] = std::string(env.Map(folder / name)->bytes()); })) continue;
    for (auto& [path, bytes] : FilesIn(env, folder / name))
      files[std::filesystem::path(name) / path] = std::move(bytes);
  }
  return files;
}

std::string FileBytes(const std::filesystem::path& path) { return std::string(Env::System().Map(path)->bytes()); }

std::filesystem::path AsFile(std::string_view bytes) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  KILN_CHECK(ftruncate(file, 0) == 0 && std::cmp_equal(pwrite(file, bytes.data(), bytes.size(), 0), bytes.size()));
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace kiln::fuzz

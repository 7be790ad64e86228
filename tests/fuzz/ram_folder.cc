#include "ram_folder.h"

#include <algorithm>

namespace kiln::fuzz {

const Files& FirstFormatFiles() {
  static const Files files = FilesIn(Env::System(), "src/storage/testdata/format-1");
  return files;
}

std::string FramedParts(storage::FrameKind kind, std::string_view input) {
  std::string file;
  for (const std::string_view part : PartsOf(input)) file += storage::FrameHeader(kind, file.size(), part).append(part);
  return file;
}

std::string JoinedParts(storage::FrameKind kind, std::string_view file) {
  std::string input;
  for (size_t offset = 0; const auto part = storage::ReadFrame(kind, file, offset);) {
    input.append(offset == 0 ? "" : kPartMark).append(*part);
    offset += storage::kFrameHeaderBytes + part->size();
  }
  return input;
}

RamFolder::RamFolder(const Files& files)
    : options_{.directory = "/data",
               .env = &env_,
               .threads = 1,
               .partitions = 2,
               .warm_bytes = 64 << 20,
               .works_in_background = false} {
  env_.SetNowMs(3 * kDayMs);
  for (const auto& [name, bytes] : files) {
    const std::filesystem::path path = options_.directory / name;
    env_.CreateDirectory(path.parent_path());
    env_.Create(path)->Append(bytes);
  }
  env_.Intercept([](const Env::Path& path, bool /*changes*/) {
    const std::string& text = path.native();
    Require((text == "/data" || text.starts_with("/data/")) && (text + '/').find("/../") == std::string::npos,
            "all paths lie in the data folder");
  });
}

uint64_t DigestOfStore(storage::Store& store) {
  const std::vector<compute::Selection> all = {{{Matcher(std::string(kMetricNameLabel), MatchOp::kNotEqual, "")}}};
  const auto snapshot = store.Open(all, {});
  const LabelRows rows(snapshot->Labels(0));
  std::vector<Label> labels;
  Samples samples;
  uint64_t digest = 0;
  for (uint32_t row = 0; row < snapshot->Labels(0).rows(); ++row) {
    snapshot->ReadSamples(0, row, samples);
    if (samples.empty()) continue;
    Require(std::ranges::adjacent_find(samples.times_ms, std::greater_equal()) == samples.times_ms.end(),
            "the times of a series ascend");
    rows.Get(row, labels);
    digest += storage::Checksum(
        FormatSeries(labels).append(AsChars(std::span(samples.times_ms))).append(AsChars(std::span(samples.values))));
  }
  return digest;
}

}  // namespace kiln::fuzz

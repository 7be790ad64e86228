#include "storage/live/checkpoint.h"

#include "storage/fields.h"

namespace kiln::storage {
namespace {

void AppendRule(std::string& out, const LiveRule& rule) {
  AppendString(out, rule.name);
  AppendMatchers(out, rule.matchers);
  AppendVarint(out, rule.by.size());
  for (const std::string& name : rule.by) AppendString(out, name);
  for (const int64_t number : {rule.bin_ms, rule.window_ms, int64_t{rule.drops_raw}}) AppendVarint(out, number);
}

LiveRule ReadRule(ByteReader& reader) {
  LiveRule rule{std::string(reader.String()), ReadMatchers(reader)};
  rule.by.resize(reader.Count());
  for (std::string& name : rule.by) name = reader.String();
  rule.bin_ms = static_cast<int64_t>(reader.Varint());
  rule.window_ms = static_cast<int64_t>(reader.Varint());
  rule.drops_raw = reader.Varint() != 0;
  CheckLiveRule(rule);
  return rule;
}

SavedWindow ReadWindow(ByteReader& reader) {
  SavedWindow saved{ReadRule(reader), reader.SignedVarint(), {ReadList(reader)}};
  saved.open.entries.resize(reader.Count());
  for (BinList::Entry& entry : saved.open.entries) {
    entry.group = static_cast<uint32_t>(reader.Varint());
    entry.number = saved.first_open_bin + static_cast<int64_t>(reader.Varint());
    entry.bin = reader.Fixed<compute::Bin>();
    if (entry.group >= saved.open.group_keys.size()) FailDamaged("a bin belongs to no group");
  }
  return saved;
}

}  // namespace

std::string LiveCheckpoint::Encode() const {
  std::string plain;
  AppendVarint(plain, log_position);
  AppendVarint(plain, windows.size());
  for (const auto& [rule, first_open_bin, open] : windows) {
    AppendRule(plain, rule);
    AppendSignedVarint(plain, first_open_bin);
    AppendList(plain, open.group_keys);
    AppendVarint(plain, open.entries.size());
    for (const BinList::Entry& entry : open.entries) {
      AppendVarint(plain, entry.group);
      AppendVarint(plain, entry.number - first_open_bin);
      AppendFixed(plain, entry.bin);
    }
  }
  positions.AppendTo(plain);
  const std::string packed = Compress(plain);
  return FrameHeader(FrameKind::kLiveWindows, 0, packed) + packed;
}

LiveCheckpoint LiveCheckpoint::Read(Env& env, const std::filesystem::path& path) {
  const auto file = env.Map(path);
  return InFile(path, [&] {
    const auto packed = ReadFrame(FrameKind::kLiveWindows, file->bytes(), 0);
    if (!packed) FailDamaged("its checksum is wrong");
    const std::string plain = Decompress(*packed);
    ByteReader reader(plain);
    LiveCheckpoint checkpoint{reader.Varint()};
    for (size_t count = reader.Count(); count > 0; --count) checkpoint.windows.push_back(ReadWindow(reader));
    checkpoint.positions = StreamPositions::Read(reader);
    return checkpoint;
  });
}

bool AreSameRules(std::span<const LiveRule> left, std::span<const LiveRule> right) {
  const auto spell = [](std::span<const LiveRule> rules) {
    std::string text;
    for (const LiveRule& rule : rules) AppendRule(text, rule);
    return text;
  };
  return spell(left) == spell(right);
}

}  // namespace kiln::storage

#include "storage/live/checkpoint.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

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
  SavedWindow saved{ReadRule(reader), reader.SignedVarint(), {ReadLabelKeys(reader)}};
  const int64_t last_bin = kTimeMsMax / saved.rule.bin_ms;
  const auto is_bin = [&](int64_t number) { return number >= -last_bin && number <= last_bin; };
  if (saved.first_open_bin > 2 * last_bin) FailDamaged("its bins start at a time that no sample can have");
  saved.open.entries.resize(reader.Count());
  for (BinList::Entry& entry : saved.open.entries) {
    entry.group = static_cast<uint32_t>(reader.Varint());
    entry.number = static_cast<int64_t>(saved.first_open_bin + reader.Varint());
    entry.bin = reader.Fixed<compute::Bin>();
    if (entry.group >= saved.open.group_keys.size()) FailDamaged("a bin belongs to no group");
    if (!is_bin(entry.number) || entry.number < saved.first_open_bin || !(entry.bin.count >= 1)) {
      FailDamaged("it has a bin that cannot be open");
    }
  }
  const auto place = [](const BinList::Entry& entry) { return std::pair(entry.group, entry.number); };
  if (std::ranges::adjacent_find(saved.open.entries, std::greater_equal(), place) != saved.open.entries.end()) {
    FailDamaged("its bins are out of order");
  }
  absl::flat_hash_set<std::string_view> keys;
  for (size_t i = 0; i < saved.open.group_keys.size(); ++i) {
    if (!keys.insert(saved.open.group_keys[i]).second) FailDamaged("it has a group twice");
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
  return Framed(FrameKind::kLiveWindows, packed);
}

LiveCheckpoint LiveCheckpoint::Read(Env& env, const std::filesystem::path& path) {
  const auto file = env.Map(path);
  return InFile(path, [&] {
    const std::string plain = Decompress(Unframed(FrameKind::kLiveWindows, file->bytes()));
    ByteReader reader(plain);
    LiveCheckpoint checkpoint{ReadFileNumber(reader)};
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

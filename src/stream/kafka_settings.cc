#include "stream/kafka_settings.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "ingest/text.h"
#include "stream/small_file.h"

namespace kiln::stream {
namespace {

KafkaSetting SettingOf(std::string_view text, std::string origin) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) throw Error(ErrorKind::kBadInput, origin + ": expected name=value");
  return {std::string(ingest::Trim(text.substr(0, equals))), std::string(ingest::Trim(text.substr(equals + 1))),
          std::move(origin)};
}

}  // namespace

std::vector<KafkaSetting> ParseKafkaSettings(std::string_view list, std::string_view origin) {
  std::vector<KafkaSetting> settings;
  if (list.empty()) return settings;
  for (const std::string_view item : absl::StrSplit(list, ',')) {
    if (!settings.empty() && item.find('=') == std::string_view::npos) {
      settings.back().value.append(",").append(item);
    } else {
      settings.push_back(SettingOf(item, fmt::format("{}, item {}", origin, settings.size() + 1)));
    }
  }
  return settings;
}

std::vector<KafkaSetting> ReadKafkaSettings(const std::filesystem::path& path) {
  const std::string text = ReadSmallFile(path);
  std::vector<KafkaSetting> settings;
  size_t number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = ingest::Trim(line);
    if (line.empty() || line[0] == '#' || line[0] == '!') continue;
    settings.push_back(SettingOf(line, fmt::format("{}, line {}", path.string(), number)));
  }
  return settings;
}

}  // namespace kiln::stream

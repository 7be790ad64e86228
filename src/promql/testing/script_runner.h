#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "promql/testing/script.h"

namespace kiln::promql {

// What a script is run against.
class Subject {
 public:
  virtual ~Subject() = default;
  virtual void Clear() = 0;
  virtual void Load(std::span<const Series> series) = 0;
  // Throws as Evaluate does.
  virtual Answer Ask(const Query& query) = 0;
};

// With kAll, an instant case must also hold as the middle step of a range query, and at other times if `@` pins it.
enum class Repeats { kNone, kAll };

struct ScriptOutcome {
  int passed = 0;
  std::vector<std::string> failures;  // Each starts with its line's number and a colon.
};

ScriptOutcome RunScript(std::span<const Command> commands, Subject& subject, Repeats repeats = Repeats::kAll);

// Runs a script or a folder of them, and puts the file before each failure. If a CASES.tsv lies beside them, it runs
// only the cases that need no more than floats and the experimental functions, and one that it cannot find fails.
ScriptOutcome RunScriptsAt(const std::filesystem::path& path, Subject& subject, Repeats repeats = Repeats::kAll);

// The query with `@ time` on each outermost selector and subquery that has none. Empty if its answer would still depend
// on when it is asked.
std::optional<std::string> PinnedAt(const std::string& query, int64_t time_ms);

}  // namespace kiln::promql

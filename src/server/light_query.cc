#include "server/light_query.h"

#include <utility>

#include "base/error.h"
#include "base/time.h"

namespace kiln::server {
namespace {

constexpr size_t kLightSeriesMax = 32;
constexpr double kLightSecondsMax = 0.25;

class LightSource : public compute::Source {
 public:
  explicit LightSource(compute::Source& source) : source_(source) {}

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    compute::QueryLimits on_cpu = limits;
    on_cpu.cpu_only = true;
    std::unique_ptr<compute::Snapshot> snapshot = source_.Open(selections, on_cpu);
    size_t series = 0;
    for (size_t i = 0; i < selections.size(); ++i) series += snapshot->Labels(i).rows();
    if (series > kLightSeriesMax) throw Error(ErrorKind::kCanceled, "the query is not light");
    return snapshot;
  }

  LabelTable Series(std::span<const compute::Selection> selections) override { return source_.Series(selections); }

 private:
  compute::Source& source_;
};

}  // namespace

std::optional<promql::Result> EvaluateIfLight(compute::Source& source, promql::Query query) {
  LightSource light(source);
  query.is_abandoned = [running = Stopwatch(), is_abandoned = std::move(query.is_abandoned)] {
    return (is_abandoned && is_abandoned()) || running.Seconds() > kLightSecondsMax;
  };
  try {
    return promql::Evaluate(light, query);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCanceled) throw;
    return std::nullopt;
  }
}

}  // namespace kiln::server

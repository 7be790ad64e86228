// The OpenTelemetry SDK for Python exports to Kiln, as an application would.
#include <gmock/gmock.h>

#include "model/sample.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// It exports once, as it shuts down. The environment says where to, and how.
constexpr const char* kApplication = R"(
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

resource = Resource({"service.namespace": "ml", "service.name": "train", "service.instance.id": "n1", "gpu.count": 8})
provider = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter(timeout=100), 1e9)], resource)
meter = provider.get_meter("test")
meter.create_counter("gpu.energy", "J", "Energy used.").add(2**53, {"gpu.id": 3, "mig": False, "peers": ("a", "b")})
meter.create_up_down_counter("jobs.waiting", "{job}").add(-2)
meter.create_gauge("gpu.utilization", "1").set(0.97, {"2nd": 0.5})
step = meter.create_histogram("step.duration", "s", explicit_bucket_boundaries_advisory=[0.5, 1])
for seconds in (0.25, 1, 1, 4):
    step.record(seconds)
provider.shutdown(100_000)
)";

class OpenTelemetryTest : public testing::Test {
 protected:
  void SetUp() override { KILN_NEEDS_PEERS("opentelemetry-python"); }

  // Each series that Kiln then has, as "value name=value ...".
  Words Export(Words environment) {
    environment.insert(environment.end(), {"OTEL_EXPORTER_OTLP_ENDPOINT=" + kiln.url(), "no_proxy=127.0.0.1"});
    ChildProcess python({PeerProgram("opentelemetry-python"), "-I", "-c", kApplication}, {.environment = environment});
    EXPECT_EQ(python.Wait(), 0);
    EXPECT_EQ(python.Errors(), "");
    Words found;
    const std::string selector = R"({job="ml/train", instance="n1"})";
    for (const auto& [labels, points] : Query(kiln.client(), selector, Env::System().NowMs())) {
      std::string& text = found.emplace_back(std::to_string(FromBits(points.begin()->second)));
      for (const auto& [name, value] : labels) {
        if (name != "job" && name != "instance") text.append(" ").append(name).append("=").append(value);
      }
    }
    return found;
  }

  Server kiln;
};

const Words kInstantaneous = {"0.970000 __name__=gpu_utilization_ratio key_2nd=0.5", "-2.000000 __name__=jobs_waiting",
                              "1.000000 __name__=target_info gpu_count=8"};

TEST_F(OpenTelemetryTest, EveryInstrumentArrives) {
  Words expected = {R"(9007199254740992.000000 __name__=gpu_energy_joules_total gpu_id=3 mig=false peers=["a","b"])",
                    "1.000000 __name__=step_duration_seconds_bucket le=0.5",
                    "3.000000 __name__=step_duration_seconds_bucket le=1",
                    "4.000000 __name__=step_duration_seconds_bucket le=+Inf",
                    "4.000000 __name__=step_duration_seconds_count",
                    "6.250000 __name__=step_duration_seconds_sum"};
  expected.insert(expected.end(), kInstantaneous.begin(), kInstantaneous.end());
  EXPECT_THAT(Export({"OTEL_EXPORTER_OTLP_COMPRESSION=gzip"}), testing::UnorderedElementsAreArray(expected));
  EXPECT_THAT(kiln.client().Get("/api/v1/metadata").body,
              HasSubstr(R"("gpu_energy_joules_total":[{"type":"counter","help":"Energy used.","unit":"joules"}])"));
}

TEST_F(OpenTelemetryTest, DeltasAndExponentialHistogramsAreCountedAndTheRestArrives) {
  EXPECT_THAT(Export({"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta",
                      "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION=base2_exponential_bucket_histogram"}),
              testing::UnorderedElementsAreArray(kInstantaneous));
  EXPECT_THAT(kiln.client().Get("/metrics").body,
              AllOf(HasSubstr("\nkiln_ingest_rejected_events_total{protocol=\"otlp\"} 1\n"),
                    HasSubstr("\nkiln_ingest_skipped_histograms_total{protocol=\"otlp\"} 1\n")));
  EXPECT_THAT(kiln.process().Errors(), HasSubstr(R"(metric "gpu.energy": its temporality is delta)"));
}

}  // namespace
}  // namespace kiln::end_to_end

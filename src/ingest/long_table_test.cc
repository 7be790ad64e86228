#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ingest/testing.h"

namespace kiln::ingest {
namespace {

TEST(LongTableTest, GivesASeriesForEachMetricAndLabelSet) {
  const Lines expected = {R"(power{gpu="0", slot="4"} 612.5 @1000)", R"(util{gpu="0", slot="4"} 97 @1000)",
                          R"(util{gpu="1", slot="5"} 3 @2000)"};
  for (const char* body : {
           "timestamp,gpu,slot,metric_name,value\n1,0,4,util,97\n1,0,4,power,612.5\n2,1,5,util,3\n2,1,5,power,N/A\n",
           "Value\tMetric\tTime\tgpu\tslot\n97 %\tutil\t1\t0\t4\n612,5 W\tpower\t1\t0\t4\n3 %\tutil\t2\t1.0\t5\n",
           "timestamp,value,__name__,gpu,slot\n1,97,util,0,4\n1,612.5,power,0,4\n2,3,util,1,5\n",
           R"({"ts": 1, "gpu": 0, "slot": 4, "metric_name": "util", "value": 97}
{"ts": 1, "gpu": 0, "slot": "4", "__name__": "power", "value": "612.5"}
{"ts": 2, "gpu": 1, "slot": 5, "metric": "util", "value": 3}
{"ts": 2, "gpu": 1, "slot": 5, "metric": "power", "value": null})",
       }) {
    EXPECT_EQ(SamplesOf(body), expected) << body;
  }
}

TEST(LongTableTest, IsWideWhereTheColumnsSaySo) {
  EXPECT_EQ(SamplesOf("ts,name,value\n1,util,5\n"), Lines{"util 5 @1000"});
  EXPECT_EQ(SamplesOf("ts,name,value,x\n1,a,5,6\n"), (Lines{R"(value{name="a"} 5 @1000)", R"(x{name="a"} 6 @1000)"}));
  EXPECT_EQ(SamplesOf("ts,metric,value\n1,4,5\n"), (Lines{"metric 4 @1000", "value 5 @1000"}));
  EXPECT_EQ(SamplesOf("ts,metric,value\n1,a,5\n", {.labels = {"metric"}}), Lines{R"(value{metric="a"} 5 @1000)"});
  EXPECT_EQ(SamplesOf(R"({"ts": 1, "name": "a", "value": 5})"), Lines{R"(value{name="a"} 5 @1000)"});
  EXPECT_EQ(Decode("ts,metric,value\nsoon,utilization.gpu,N/A\n1,a,5\n").report.format, "long CSV");
}

TEST(LongTableTest, AnExportComesBackAsItWas) {
  EXPECT_EQ(SamplesOf("timestamp,value,__name__,__label_value,gpu,le,time\n"
                      "1970-01-01T00:00:01.000Z,-0,a,'=1,3.0,'+Inf,N/A\n1970-01-01T00:00:02.000Z,,a,,007,1.0,'tis\n"),
            (Lines{R"(a{gpu="007", le="1.0", time="'tis"} nan:7ff0000000000002 @2000)",
                   R"(a{gpu="3.0", le="+Inf", time="N/A", value="=1"} -0 @1000)"}));
}

TEST(LongTableTest, ABadRowCostsOnlyItself) {
  for (const char* body :
       {"ts,metric,value\n1,a,1\n1,,2\n1,pstate,P0\n",
        R"({"ts":1,"metric":"a","value":1} {"ts":1,"metric":"","value":2} {"ts":1,"metric":"b","value":"P0"})"}) {
    const Decoded decoded = Decode(body);
    EXPECT_EQ(decoded.lines, Lines{"a 1 @1000"});
    EXPECT_EQ(decoded.report.rejected_events, 2);
    EXPECT_THAT(decoded.report.first_bad_reason, testing::HasSubstr("names no metric"));
  }
}

}  // namespace
}  // namespace kiln::ingest

#include "model/metadata.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

using Families = MetadataStore::Families;

TEST(MetadataStore, KeepsEachDistinctEntryOnce) {
  MetadataStore store;
  for (int round = 0; round < 2; ++round) {
    store.Record("power", MetricType::kGauge, "Draw.", "watts");
    store.Record("power", MetricType::kGauge, "Board draw.", "watts");
    store.Record("energy", MetricType::kCounter, "", "");
  }
  const Families power = {
      {"power", {{MetricType::kGauge, "Draw.", "watts"}, {MetricType::kGauge, "Board draw.", "watts"}}}};
  EXPECT_EQ(store.List("power"), power);
  EXPECT_EQ(store.List().size(), 2U);
  EXPECT_EQ(store.List("pow"), Families());
}

TEST(MetadataStore, IgnoresEntriesThatAreEmptyOrHuge) {
  MetadataStore store;
  store.Record("", MetricType::kGauge, "Nameless.", "");
  store.Record("silent", MetricType::kUnknown, "", "");
  store.Record("wordy", MetricType::kGauge, std::string(MetadataStore::kEntryBytesMax, 'x'), "");
  EXPECT_EQ(store.List(), Families());
}

TEST(MetadataStore, WhatIsRepeatedOutlastsAFlood) {
  MetadataStore store(100'000);
  for (int i = 0; i < 5000; ++i) {
    store.Record("steady", MetricType::kGauge, "Always the same.", "");
    store.Record("steady", MetricType::kGauge, "Build " + std::to_string(i), "");
    store.Record("passing_" + std::to_string(i), MetricType::kGauge, std::string(1000, 'x'), "");
  }
  const Families families = store.List();
  EXPECT_LT(families.size(), 100U);
  EXPECT_TRUE(families.contains("passing_4999"));
  ASSERT_EQ(families.at("steady").size(), MetadataStore::kEntriesPerFamilyMax);
  EXPECT_EQ(families.at("steady").front().help, "Always the same.");
  EXPECT_EQ(families.at("steady").back().help, "Build 4999");
}

}  // namespace
}  // namespace kiln

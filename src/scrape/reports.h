#pragma once

#include <array>
#include <string_view>

namespace kiln::scrape {

// The series that tell of each scrape.
inline constexpr std::array<std::string_view, 5> kReportMetrics = {
    "up", "scrape_duration_seconds", "scrape_samples_scraped", "scrape_samples_post_metric_relabeling",
    "scrape_series_added"};

}  // namespace kiln::scrape

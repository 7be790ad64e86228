kiln_library(scrape
  SOURCES discovery.cc endpoint.cc gathering_writer.cc manager.cc sample_labels.cc scraper.cc
          series_cache.cc
  USES kiln_config kiln_ingest kiln_net kiln_promql absl::flat_hash_map absl::node_hash_map simdjson::simdjson)

kiln_test(scrape SOURCES manager_test.cc reading_test.cc USES kiln_net_testing kiln_scrape)

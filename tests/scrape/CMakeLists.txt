kiln_test(scrape_end_to_end
  SOURCES promtool_test.cc serve_test.cc
  USES kiln_end_to_end_testing kiln_net_testing kiln_scrape)

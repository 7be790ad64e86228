kiln_test(differential OPTIMIZED
  SOURCES differential_test.cc
  USES kiln_end_to_end_testing kiln_promql_printer kiln_promql_testing)

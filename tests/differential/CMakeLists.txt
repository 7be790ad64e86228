kiln_library(remote_promql_testing SOURCES remote_promql.cc USES kiln_end_to_end_testing kiln_promql_testing)
target_include_directories(kiln_remote_promql_testing PUBLIC .)

kiln_test(differential OPTIMIZED
  SOURCES differential_test.cc
  USES kiln_promql_printer kiln_remote_promql_testing)

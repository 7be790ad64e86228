kiln_library(promql_printer
  SOURCES ../printer.cc
  USES kiln_promql re2::re2)

kiln_library(promql_testing LONG_DOUBLE
  SOURCES awkward_fleet.cc oracle/aggregations.cc oracle/cell.cc oracle/evaluator.cc oracle/functions.cc
          oracle/histograms.cc oracle/info.cc oracle/judge.cc oracle/operators.cc oracle/windows.cc random_query.cc
          script.cc script_runner.cc series.cc store_subject.cc
  USES kiln_promql kiln_storage kiln_compute_testing kiln_faulty_env_testing absl::time re2::re2)

kiln_test(promql_store OPTIMIZED
  SOURCES ../engine_test.cc ../printer_test.cc ../property_test.cc ../script_test.cc ../tuning_test.cc
  USES kiln_objects_testing kiln_promql_printer kiln_promql_testing)

kiln_test(shards
  SOURCES ../real_nccl_test.cc ../shards_test.cc ../../gpu/nccl/group_test.cc
  USES kiln_base_testing kiln_promql_testing)
kiln_test(cards SOURCES ../cards_test.cc USES kiln_cuda_testing kiln_promql_testing)

kiln_library(promql
  SOURCES aggregate.cc clauses.cc duration.cc engine.cc evaluator.cc functions.cc host_budget.cc join.cc lexer.cc
          literals.cc number_format.cc operators.cc parser.cc place.cc plan.cc result_json.cc scan.cc text.cc
          type_check.cc vector.cc
  USES kiln_model absl::strings fmt::fmt)

kiln_test(promql
  SOURCES parser_test.cc plan_test.cc result_json_test.cc
  USES kiln_promql)

kiln_library(promql_testing
  SOURCES testing/awkward_fleet.cc testing/oracle.cc testing/random_query.cc testing/script.cc testing/script_runner.cc
          testing/series.cc
  USES kiln_promql kiln_storage kiln_compute_testing re2::re2)
set_target_properties(kiln_promql_testing PROPERTIES EXCLUDE_FROM_ALL ON)

kiln_test(promql_store
  SOURCES engine_test.cc property_test.cc script_test.cc
  USES kiln_promql_testing)

kiln_library(promql
  SOURCES aggregate.cc clauses.cc duration.cc engine.cc evaluator.cc functions.cc host_budget.cc join.cc lexer.cc
          literals.cc number_format.cc operators.cc parser.cc place.cc plan.cc result_json.cc scan.cc text.cc
          type_check.cc vector.cc
  USES kiln_model absl::strings fmt::fmt)

kiln_test(promql
  SOURCES parser_test.cc plan_test.cc result_json_test.cc
  USES kiln_promql)

add_subdirectory(testing)

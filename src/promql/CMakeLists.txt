kiln_library(promql
  SOURCES aggregate.cc annotations.cc clauses.cc duration.cc engine.cc evaluator.cc functions.cc histograms.cc
          host_budget.cc info.cc join.cc label_functions.cc lexer.cc literals.cc number_format.cc operators.cc parser.cc
          place.cc plan.cc ranking.cc result_json.cc scan.cc text.cc type_check.cc value_functions.cc vector.cc
          explainer.cc explanation.cc fragments.cc partial.cc sharding.cc
  USES kiln_compute kiln_model absl::strings fmt::fmt)

kiln_test(promql
  SOURCES parser_test.cc plan_test.cc result_json_test.cc
  USES kiln_promql)

add_subdirectory(testing)

kiln_test(gpu_fault OPTIMIZED SOURCES gpu_fault_test.cc USES kiln_gpu_testing kiln_promql_testing)
# This test takes all of the GPU's memory, which would move other tests' queries to the CPU.
file(CONFIGURE OUTPUT serial.cmake CONTENT "set_tests_properties(RealGpu.FullMemoryMovesWorkToTheCpu PROPERTIES RUN_SERIAL ON)")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/serial.cmake)

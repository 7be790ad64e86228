kiln_library(rules GLUE
  SOURCES alerts.cc evaluation.cc group.cc manager.cc metrics.cc notifier.cc output.cc rule_file.cc sender.cc
          saved_alerts.cc shared_state.cc state_folder.cc status_json.cc templates/builtin_functions.cc templates/format.cc
          templates/prometheus_functions.cc
          templates/syntax.cc templates/template.cc templates/time_methods.cc templates/unicode.cc templates/value.cc
  USES kiln_config kiln_promql_printer kiln_scrape kiln_storage prometheus-cpp::core)

kiln_library(rules_testing SOURCES testing.cc USES kiln_rules kiln_faulty_env_testing)
kiln_test(rules SOURCES manager_test.cc rule_file_test.cc sharing_test.cc state_folder_test.cc USES kiln_rules_testing)

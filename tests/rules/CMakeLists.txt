kiln_test(rules_end_to_end
  SOURCES notifier_test.cc promtool_test.cc serve_test.cc
  USES kiln_end_to_end_testing kiln_rules_testing)

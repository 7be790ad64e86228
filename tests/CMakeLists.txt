kiln_test(end_to_end
  SOURCES commands_test.cc durability_test.cc harness.cc prometheus_test.cc recording_test.cc
  USES kiln_cli)
add_dependencies(end_to_end_test kiln)
set_source_files_properties(harness.cc PROPERTIES COMPILE_DEFINITIONS KILN_PROGRAM="$<TARGET_FILE:kiln>")

kiln_library(end_to_end_testing SOURCES harness.cc peers.cc USES kiln_base_testing kiln_cli)
target_include_directories(kiln_end_to_end_testing PUBLIC .)
add_dependencies(kiln_end_to_end_testing kiln)
set_source_files_properties(harness.cc PROPERTIES COMPILE_DEFINITIONS KILN_PROGRAM="$<TARGET_FILE:kiln>")

kiln_test(end_to_end
  SOURCES bench_test.cc commands_test.cc export_test.cc life_cycle_test.cc opentelemetry_test.cc prometheus_test.cc
          recording_test.cc same_api_test.cc agent_test.cc access_test.cc
  USES kiln_columnar_testing kiln_end_to_end_testing kiln_ingest_testing kiln_net_testing kiln_nvml_testing)
kiln_test(import
  SOURCES cards_test.cc deploy_test.cc doctor_test.cc import_test.cc reports_test.cc
  USES kiln_columnar_testing kiln_end_to_end_testing kiln_ingest_testing kiln_net_testing kiln_nvml_testing)
kiln_test(tiers OPTIMIZED
  SOURCES backup_test.cc cold_tier_test.cc durability_test.cc live_windows_test.cc self_test.cc tiers.cc
  USES kiln_end_to_end_testing kiln_ingest_testing kiln_objects_testing)

foreach(folder cluster differential fuzz rules scrape stream)
  add_subdirectory(${folder})
endforeach()

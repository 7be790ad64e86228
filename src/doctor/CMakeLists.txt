kiln_library(doctor
  SOURCES activity.cc assembly.cc blind_spots.cc census.cc doctor.cc finding_json.cc fusion.cc history.cc
          history_reader.cc incidents.cc leaks.cc missing_gpus.cc peers.cc queries.cc series_labels.cc settings.cc
          stragglers.cc throttling.cc wording.cc workload.cc
          comparison.cc regressions.cc steps.cc work_done.cc
          ceilings.cc headroom.cc report.cc roofline.cc settings_file.cc usage.cc
          fleet_map.cc fleet_reader.cc
  USES kiln_catalogue kiln_config kiln_promql absl::btree re2::re2)
set_target_properties(kiln_doctor PROPERTIES UNITY_BUILD_BATCH_SIZE 20)

kiln_test(doctor
  SOURCES hardware_test.cc history_test.cc recordings_test.cc settings_file_test.cc workload_test.cc
          regressions_test.cc report_test.cc
  USES kiln_doctor kiln_ingest kiln_promql_testing)

kiln_library(bench
  SOURCES answer.cc bench.cc binning_suite.cc binning_variants.cu bounds_suite.cc child_cluster.cc child_server.cc
          churn.cc cluster_suite.cc doctor_suite.cc event_body.cc events_suite.cc fleet_query.cc fleet_store.cc
          format.cc job_info.cc limits_suite.cc memory_suite.cc memory_topic.cc mixed_suite.cc peak_watch.cc
          peer_suite.cc plot.cc provocations.cc queries.cc query_suites.cc restarts.cc simd_suite.cc soak_fleet.cc
          soak_suite.cc sql_peer.cc tiers_suite.cc tuning_suite.cc write_suites.cc write_trial.cc
  USES kiln_cluster_log kiln_cluster_replica kiln_doctor kiln_http_client kiln_ingest kiln_promql kiln_server kiln_sim
       kiln_storage kiln_stream)
set_source_files_properties(binning_variants.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

kiln_test(bench SOURCES bench_test.cc USES kiln_bench kiln_compute_testing)

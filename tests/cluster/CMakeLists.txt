kiln_test(cluster_end_to_end
  SOURCES answers.cc cluster_test.cc duties.cc operations.cc test_cluster.cc traffic.cc
  USES kiln_kafka_testing kiln_objects_testing kiln_remote_promql_testing)

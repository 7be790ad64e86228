kiln_library(cluster_log
  SOURCES announcement.cc bulletin.cc cutting.cc directory.cc group_member.cc kafka_admin.cc kafka_clients.cc
          kafka_log.cc membership.cc mock_broker.cc record.cc router.cc screening.cc topic_reader.cc topic_watch.cc
          topic_writer.cc topics.cc
  USES kiln_cluster_model kiln_storage kiln_stream)
set_target_properties(kiln_cluster_log PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

kiln_library(cluster_testing SOURCES memory_log.cc USES kiln_base)
kiln_test(cluster_log
  SOURCES directory_test.cc kafka_test.cc record_test.cc router_test.cc
  USES kiln_cluster_log kiln_cluster_testing kiln_kafka_testing kiln_faulty_env_testing)

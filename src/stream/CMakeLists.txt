kiln_library(stream
  SOURCES consumer.cc decode.cc kafka.cc kafka_client.cc kafka_partition.cc kafka_settings.cc leveller.cc metrics.cc
          micro_batch.cc pulsar.cc pulsar_client.cc small_file.cc writer.cc
  USES kiln_ingest kiln_tuning prometheus-cpp::core pulsar::client rdkafka::client)
set_target_properties(kiln_stream PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

kiln_test(stream SOURCES consumer_test.cc decode_test.cc settings_test.cc USES kiln_base_testing kiln_ingest_testing kiln_stream)

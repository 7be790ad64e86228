kiln_library(kafka_testing SOURCES broker.cc kafka_broker.cc USES kiln_base_testing kiln_net_testing kiln_stream)
target_include_directories(kiln_kafka_testing PUBLIC .)

kiln_test(stream_end_to_end
  SOURCES kafka_test.cc pulsar_broker.cc pulsar_test.cc scenarios.cc start_test.cc
  USES kiln_cluster_log kiln_end_to_end_testing kiln_ingest_testing kiln_kafka_testing kiln_nvml_testing kiln_pusher)

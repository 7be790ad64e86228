kiln_test(stream_end_to_end
  SOURCES broker.cc kafka_broker.cc kafka_test.cc pulsar_broker.cc pulsar_test.cc scenarios.cc start_test.cc
  USES kiln_end_to_end_testing kiln_ingest_testing kiln_net_testing kiln_nvml_testing)

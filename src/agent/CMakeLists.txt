kiln_library(agent
  SOURCES card_reader.cc card_series.cc exposition.cc fields.cc footprint.cc gpm.cc owners.cc sampler.cc schedule.cc
          series.cc xid_listener.cc
  USES kiln_ingest kiln_nvml)
kiln_library(pusher
  SOURCES http_destination.cc kafka_destination.cc pusher.cc spool.cc
  USES kiln_agent kiln_net kiln_storage kiln_stream)

kiln_test(agent
  SOURCES pusher_test.cc sampler_test.cc
  USES kiln_base_testing kiln_ingest_testing kiln_net_testing kiln_nvml_testing kiln_pusher kiln_faulty_env_testing)

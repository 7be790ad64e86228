kiln_library(agent
  SOURCES card_reader.cc card_series.cc exposition.cc fields.cc gpm.cc owners.cc sampler.cc schedule.cc series.cc
          xid_listener.cc
  USES kiln_ingest kiln_nvml)

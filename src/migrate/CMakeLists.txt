kiln_library(migrate
  SOURCES connection.cc copy.cc query_api.cc remote_read.cc series_writer.cc xor_chunk.cc
  USES kiln_ingest kiln_net kiln_promql Crc32c::crc32c simdjson::simdjson Snappy::snappy yaml-cpp::yaml-cpp)

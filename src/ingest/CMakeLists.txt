kiln_library(ingest
  SOURCES batch_writer.cc byte_stream.cc csv_column.cc csv_events.cc csv_header.cc csv_layout.cc csv_reader.cc
          csv_rows.cc event_rules.cc event_time.cc events.cc json_events.cc json_object.cc json_splitter.cc limits.cc
          number.cc protobuf.cc remote_write.cc remote_write_sink.cc report.cc text.cc text_reader.cc
  USES kiln_model absl::flat_hash_map absl::flat_hash_set absl::node_hash_map absl::strings fmt::fmt simdjson::simdjson
       Snappy::snappy ZLIB::ZLIB)

kiln_test(ingest
  SOURCES csv_events_test.cc event_time_test.cc events_test.cc json_events_test.cc remote_write_test.cc testing.cc
  USES kiln_ingest)

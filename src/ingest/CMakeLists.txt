kiln_library(ingest
  SOURCES arrow_column.cc arrow_events.cc arrow_ipc.cc
          batch_writer.cc byte_stream.cc csv_column.cc csv_events.cc csv_header.cc csv_layout.cc csv_reader.cc
          csv_rows.cc event_rules.cc event_settings.cc event_time.cc events.cc
          json_events.cc json_object.cc json_splitter.cc limits.cc
          line_protocol.cc long_table.cc number.cc otlp.cc otlp_json.cc otlp_names.cc protobuf.cc remote_write.cc
          remote_write_sink.cc report.cc text.cc text_reader.cc time_reader.cc
          constant_labels.cc gpu_log.cc gpu_log_columns.cc gpu_log_lines.cc gpu_log_survey.cc
          exposition.cc exposition_file.cc parquet_events.cc wire_labels.cc
  USES kiln_model kiln_promql absl::flat_hash_map absl::flat_hash_set absl::node_hash_map absl::strings absl::time
       kiln_catalogue fmt::fmt simdjson::simdjson Snappy::snappy ZLIB::ZLIB
       Arrow::arrow_shared Parquet::parquet_shared)

kiln_library(ingest_testing SOURCES testing.cc USES kiln_ingest GTest::gtest)

kiln_test(ingest
  SOURCES arrow_events_test.cc
          csv_events_test.cc event_time_test.cc events_test.cc json_events_test.cc line_protocol_test.cc otlp_test.cc
          remote_write_test.cc
  USES kiln_ingest_testing)
kiln_test(tables SOURCES gpu_log_test.cc gpu_log_files_test.cc long_table_test.cc time_reader_test.cc
  USES kiln_ingest_testing)
kiln_test(exposition_file SOURCES exposition_file_test.cc USES kiln_ingest_testing)

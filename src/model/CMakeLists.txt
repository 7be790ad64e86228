kiln_library(model
  SOURCES grouping.cc label_table.cc labels.cc matcher.cc metadata.cc
  USES kiln_base absl::flat_hash_map Crc32c::crc32c re2::re2 simdjson::simdjson)

kiln_test(model OPTIMIZED
  SOURCES grouping_test.cc label_rows_test.cc labels_test.cc matcher_test.cc metadata_test.cc
  USES kiln_model)

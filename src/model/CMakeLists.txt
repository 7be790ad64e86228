kiln_library(model
  SOURCES grouping.cc label_table.cc labels.cc matcher.cc
  USES kiln_base absl::flat_hash_map Crc32c::crc32c re2::re2 simdjson::simdjson)

kiln_test(label_rows SOURCES label_rows_test.cc USES kiln_model)

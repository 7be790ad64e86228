kiln_library(index
  SOURCES indexed_label.cc series_index.cc
  USES kiln_model absl::flat_hash_set absl::node_hash_map roaring::roaring)

kiln_test(index OPTIMIZED SOURCES series_index_test.cc USES kiln_index)

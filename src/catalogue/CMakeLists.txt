kiln_library(catalogue SOURCES cards.cc measures.cc signals.cc units.cc USES absl::flat_hash_map absl::strings fmt::fmt)

kiln_test(catalogue SOURCES catalogue_test.cc USES kiln_catalogue)
